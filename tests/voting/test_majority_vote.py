"""From detections to verdicts."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal
from support.cli import idsctl, reported
from support.toy_data import toy_table


@pytest.fixture
def voted(toy):
    """Vote on rows of (flow, controller, score, threshold, class), as an edited artifact."""

    def vote(rows):
        columns = ["flow_id", "controller", "score", "threshold", "predicted"]
        table = pd.DataFrame(rows, columns=columns).assign(reasons=None, label=None)
        table["attack"] = table.score >= table.threshold
        table["predicted"] = table.predicted.where(table.attack, "benign")
        schema = pq.read_schema(toy / "detections.parquet")
        pq.write_table(pa.Table.from_pydict(table.to_dict("list"), schema), "d.parquet")
        idsctl("vote", "d.parquet")
        return pd.read_parquet("d.verdicts.parquet")

    return vote


@pytest.mark.parametrize(
    ("ballots", "expected"),
    [
        ([(0.51, 0.5, "dos"), (0.51, 0.5, "dos"), (0.0, 0.5, "")], "dos"),
        ([(1.0, 0.5, "dos"), (0.49, 0.5, ""), (0.49, 0.5, "")], "benign"),
        ([(0.9, 0.5, "dos"), (0.2, 0.5, "")], "dos"),
        ([(0.6, 0.5, "dos"), (0.2, 0.5, "")], "benign"),
        ([(0.91, 0.9, "dos"), (0.3, 0.5, "")], "benign"),
        ([(0.4, 0.1, "dos"), (0.45, 0.5, "")], "dos"),
        ([(0.6, 0.5, "dos"), (1.0, 0.5, "scan"), (0.6, 0.5, "dos")], "dos"),
        ([(0.6, 0.5, "dos"), (0.7, 0.5, "scan"), (0.1, 0.5, "")], "scan"),
    ],
)
def test_the_majority_decides_and_a_tie_goes_to_the_relative_score(voted, ballots, expected):
    (verdict,) = voted([(1, f"c{n}", *ballot) for n, ballot in enumerate(ballots)]).itertuples()
    assert (verdict.predicted, verdict.attack) == (expected, expected != "benign")
    assert [each["score"] for each in verdict.ballots] == [score for score, *_ in ballots]


def test_shuffled_detections_give_the_verdicts_of_a_plain_count(voted):
    random = np.random.default_rng(0)
    flows = {
        flow: [(f"c{n}", random.random(), 0.5, random.choice(["a", "b"])) for n in range(voters)]
        for flow, voters in enumerate(random.integers(1, 6, 500))
    }
    rows = [(flow, *ballot) for flow, ballots in flows.items() for ballot in ballots]
    verdicts = voted([rows[index] for index in random.permutation(len(rows))])
    assert len(verdicts) == len(flows)
    for verdict in verdicts.itertuples():
        ballots = flows[verdict.flow_id]
        named = Counter(name for _, score, _, name in ballots if score >= 0.5)
        mean = np.mean([score for _, score, *_ in ballots])
        assert (verdict.votes, verdict.attack_votes) == (len(ballots), named.total())
        assert verdict.attack == ((2 * named.total(), mean) > (len(ballots), 0.5))
        assert verdict.score == pytest.approx(mean)
        assert not verdict.attack or named[verdict.predicted] == max(named.values())


def test_no_flow_is_split_between_batches(toy):
    toy_table(50_000).to_csv("long.csv", index=False)
    idsctl("detect", "long.csv", "-m", toy / "model.joblib", "-j", 2)
    idsctl("vote", "long.detections.parquet", "-j", 2)
    assert pd.read_parquet("long.verdicts.parquet").votes.tolist() == [3] * 50_000


def test_controllers_run_apart_vote_as_they_do_together(toy):
    for name in ("c1", "c2", "c3"):
        idsctl(
            "detect", toy / "test.csv", "-m", toy / "model.joblib", "--controller", name, "-o", name
        )
    idsctl("vote", "c3", "c1", "c2", "c1", "-o", "joined")
    assert_frame_equal(pd.read_parquet("joined"), pd.read_parquet(toy / "verdicts.parquet"))
    assert reported("joined")["totals"] == reported(toy / "verdicts.parquet")["totals"]


def test_detections_of_different_inputs_add_up(toy):
    idsctl("detect", toy / "train.csv", "-m", toy / "model.joblib", "-o", "other")
    summary = idsctl("vote", "other", toy / "detections.parquet", "--json").json
    assert summary["flows"] == summary["rows"] == 1200


def test_two_voters_of_one_name_are_refused_until_they_are_named(toy):
    def detect(seed, *options):
        idsctl("detect", toy / "test.csv", "-m", f"m{seed}", "-o", f"d{seed}", *options)

    for seed in (1, 2):
        idsctl("train", toy / "flows.parquet", "--seed", seed, "-o", f"m{seed}")
        detect(seed)
    assert "--controller" in idsctl("vote", "d1", "d2", status=1).stderr
    detect(2, "--controller", "second")
    idsctl("vote", "d1", "d2")
    assert (pd.read_parquet("d1.verdicts.parquet").votes == 2).all()
