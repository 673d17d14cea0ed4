"""What controllers learn from their own traffic, alone and as a federation."""

import joblib
import numpy as np
import pytest
from support.cli import idsctl, reported
from support.models import train
from support.subnet_formation import partitioned
from support.toy_data import toy_table

from idsctl.models.neural.optimizer import LocalOptimizer


@pytest.fixture
def two_halves():
    """A site where floods reach only the west, and probes only the east."""
    table = toy_table(900)
    is_west = (table.label == "flood") | (table.label == "normal") & (table.noise > 0)
    hosts = np.where(is_west, "10.1.0.1", "10.2.0.1")
    table.assign(src_ip=hosts, dst_ip=hosts).to_csv("flows.csv", index=False)
    partitioned("cidr,controller\n10.1.0.0/16,west\n10.2.0.0/16,east\n")
    return is_west


def test_a_controller_that_learns_from_its_own_traffic_misses_the_others_attacks(two_halves):
    train(
        "trees",
        "flows.csv",
        "m",
        "--partition",
        "subnets.parquet",
        "--training",
        "own",
        "--folds",
        2,
    )
    report = reported("m")
    assert report["members"]["west"]["flows"] == two_halves.sum()
    for evaluation in (report["validation"], report["cross_validation"]):
        assert evaluation["pooled"]["recall"] > 0.97
        assert all(0.2 < alone["recall"] < 0.8 for alone in evaluation["controllers"].values())
    text = idsctl("report", "m").stdout
    assert all(f"\n  {row} " in text for row in ("vote", "one pooled model", "east alone"))

    partitioned("cidr,controller\n10.0.0.0/8,all\n10.3.0.0/16,idle\n")
    refused = idsctl(
        "train", "flows.csv", "--partition", "subnets.parquet", "--training", "own", status=1
    )
    assert "idle has 0 flows of its own" in refused.stderr


@pytest.mark.slow
def test_a_federation_learns_every_attack_although_no_copy_sees_anothers_rows(
    two_halves, monkeypatch
):
    met, learn = {}, LocalOptimizer.step

    def watched(self, inputs, classes):
        rows = next(self._batches)
        met.setdefault(self, set()).update(classes[rows].tolist())
        return learn(self, inputs, classes)

    monkeypatch.setattr(LocalOptimizer, "step", watched)
    train("ocae", "flows.csv", "m", "--partition", "subnets.parquet", "--training", "federated")
    assert [*met.values()] == [{0, 1}, {0, 2}, {0, 1, 2}]  # The last is the pooled model.
    model = joblib.load("m")
    assert model["members"][0]["predictor"] == model["members"][1]["predictor"]
    assert model["validation"]["class_accuracy"] > 0.95
