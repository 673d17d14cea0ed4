"""Flows that have been through pandas keep their profile, and must still fit the model."""

from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import cli
from support.toy_data import toy_table

import idsctl
from idsctl.detection.model_detector import ModelDetector
from idsctl.files.discovery import open_inputs
from idsctl.readers.options import ReadOptions
from idsctl.readers.reader import FlowReader

pytestmark = pytest.mark.filterwarnings("ignore::idsctl.IdsctlWarning")


@pytest.fixture(scope="module")
def flows(site):
    return idsctl.prepare(site / "tuesday.pcap", labels=site / "tuesday.csv")


@pytest.fixture(scope="module")
def model(site):
    return idsctl.load_model(site / "model.joblib")


def saved(frame):
    frame.to_parquet("saved.parquet")
    return "saved.parquet"


def reread(frame):
    idsctl.prepare(frame, output="ours.parquet")
    return pd.read_parquet("ours.parquet")


EDITS = {
    "filtered": lambda it: it[it.duration < 60],
    "shuffled": lambda it: it.sample(frac=1, random_state=0),
    "concatenated": lambda it: pd.concat([it[2000:], idsctl.prepare(it[:2000])]),
    "saved": lambda it: saved(it[it.duration < 60]),
    "read by pandas and saved": lambda it: saved(reread(it)[::2]),
    "with nullable types": lambda it: it.convert_dtypes(),
    "with other types": lambda it: it.astype(
        {"label": "category", "src_ip": object, "dst_port": float, "start": "datetime64[ns, CET]"}
    ),
    "with columns reversed": lambda it: it[it.columns[::-1]],
    "as objects": lambda it: it.astype(object),
    "with further columns": lambda it: it.rename(columns={"label": "Label"}).assign(
        band=pd.cut(it.duration, 3), end=it.start + pd.to_timedelta(it.duration, unit="s")
    ),
    "indexed by id": lambda it: it.set_index("flow_id"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_flows_score_as_the_capture_does(edit, flows, model, site):
    found = idsctl.detect(EDITS[edit](flows), model).set_index("flow_id")
    whole = pd.read_parquet(site / "tuesday.detections.parquet").set_index("flow_id")
    assert len(found) > 1000
    assert_frame_equal(found, whole.loc[found.index])


def test_flows_without_their_id_and_label_are_given_new_ones(flows, model):
    found = idsctl.detect(flows.drop(columns=["flow_id", "label"]), model)
    assert found.flow_id.is_unique and found.label.isna().all()
    assert found.score.tolist() == idsctl.detect(flows, model).score.tolist()


def test_a_model_of_filtered_and_joined_frames_scores_a_capture(flows, site):
    monday = idsctl.prepare(site / "monday.pcap", labels=site / "monday.csv")
    both = pd.concat([monday[monday.duration < 60], flows[:100]])
    both["ticket"] = range(len(both))
    cli.idsctl("train", saved(both), "-o", "model")
    assert "ticket" in cli.reported("model")["set_aside"]
    found = idsctl.detect(site / "tuesday.pcap", "model", labels=site / "tuesday.csv")
    assert (found.attack == (found.label != "benign")).mean() > 0.99


def test_no_way_in_skips_the_check_of_the_profile(flows, model, site):
    legacy = idsctl.prepare(site / "tuesday.pcap", profile="cic-legacy")
    for unfit in (legacy, legacy[:500], saved(legacy), pd.concat([flows, legacy])):
        with pytest.raises(idsctl.InputError, match="but the model learned from"):
            idsctl.detect(unfit, model)

    reader = FlowReader(open_inputs(["saved.parquet"]), ReadOptions())
    with pytest.raises(idsctl.InputError, match="cic-legacy"):
        ModelDetector(model.stored, reader.schema, reader.origin)
    with pytest.raises(idsctl.InputError, match="missing here"):
        idsctl.detect(flows.drop(columns=model.features[-1]), model)


def test_concatenated_sources_share_only_the_columns_that_all_have(flows, model, site):
    bare = idsctl.prepare(site / "monday.pcap", labels=site / "monday.csv", context=False)
    mixed = pd.concat([flows, bare[:20]]).sample(frac=1, random_state=0)
    with pytest.raises(idsctl.InputError, match="missing here"):
        idsctl.detect(mixed, model)
    assert idsctl.train(mixed).features == idsctl.train([flows, bare[:20]]).features


def test_damage_is_still_reported_of_flows_that_pandas_has_handled(flows, model, site):
    capture = bytearray((site / "monday.pcap").read_bytes())
    capture[500_000:510_000] = b"\xff" * 10_000
    Path("damaged.pcap").write_bytes(capture)
    damaged = idsctl.prepare("damaged.pcap")
    for handled in (damaged.sort_values("start"), pd.concat([damaged, flows]), reread(damaged)):
        warnings = idsctl.report(idsctl.detect(handled, model)).warnings
        assert "damage" in [each.type for each in warnings]
    quiet = saved(damaged[damaged.dst_port == 123])
    cli.idsctl("detect", quiet, "-m", site / "model.joblib", "--fail-on-attack", status=4)


def test_drift_withholds_rules_however_the_detections_were_edited(flows, model):
    strange = flows.assign(fwd_first_window=10**9, bwd_first_window=10**9, bwd_last_window=10**9)
    found = idsctl.detect(strange, model)

    def rules(detections, **how):
        return idsctl.report(detections, format="nft", **how).result.rules.rules

    assert rules(found, ignore_drift=True)
    assert not rules(found.assign(start=found.start + pd.Timedelta(days=2)))
    assert not rules(found.drop(columns="start"))
    with pytest.raises(idsctl.InputError, match="renamed"):
        rules(found.assign(controller="edge"))
    with pytest.raises(idsctl.UsageError, match="neither True nor False"):
        rules(found, ignore_drift="false")
    with pytest.raises(idsctl.InputError, match="as a list"):
        rules(pd.concat([found, idsctl.detect(flows, model)]))


def test_the_estimator_checks_the_profile_of_a_frame_that_has_lost_it(flows):
    classifier = idsctl.FlowClassifier().fit(flows, flows.label)
    bare = flows.copy()
    bare.attrs = {}
    with pytest.raises(idsctl.InputError, match="attrs"):
        classifier.predict(bare)


def test_a_kept_column_that_is_named_like_a_result_is_no_feature():
    table = toy_table().assign(score=lambda it: it.noise + (it.label != "normal"))
    model = idsctl.train(table, keep="score")
    assert "score" not in model.features
    assert len(idsctl.detect(table, model, keep="score").input_score.dropna()) == len(table)


def test_kept_columns_reach_the_verdicts_exactly_and_are_no_features():
    table = toy_table().assign(case=[f"{n % 7:03}" for n in range(600)], big=2**60 + 1)
    table["big"] = table.big.astype("Int64").where(table.hops > 1)
    model = idsctl.train(table, keep=["case", "big"])
    assert model.features == ["size", "errors", "noise", "hops", "service"]
    verdicts = idsctl.vote(idsctl.detect(table, model, keep=["case", "big"]))
    assert verdicts.case.tolist() == table.case.tolist()
    assert verdicts.big.equals(table.big)


def test_a_column_added_to_prepared_flows_can_be_kept(flows, model):
    found = idsctl.detect(flows.assign(sensor="edge"), model, keep=["sensor", "end_reason"])
    assert {*found.sensor} == {"edge"} and found.end_reason.equals(flows.end_reason)
    with pytest.raises(idsctl.InputError, match="no column sensor"):
        idsctl.detect(flows, model, keep="sensor")


def test_excluded_columns_are_no_features():
    toy_table().to_csv("toy.csv", index=False)
    summary = cli.idsctl("train", "toy.csv", "--exclude", "Noise", "--exclude", "hops", "--json")
    assert idsctl.load_model("toy.trees.joblib").features == ["size", "errors", "service"]
    assert [*summary.json["set_aside"]] == ["noise", "hops"]
    assert "size" not in {*idsctl.select("toy.csv", exclude="size", iterations=2).feature}
    assert "no such column" in cli.idsctl("train", "toy.csv", "--exclude", "x", status=2).stderr
