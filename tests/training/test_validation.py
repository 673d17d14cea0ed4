"""Held-out rows and cross-validation."""

import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support.cli import idsctl, reported
from support.toy_data import toy_table


@pytest.mark.slow
def test_folds_score_every_flow_once_by_each_controller_in_order(toy):
    line = ["--partition", toy / "subnets.parquet", "--folds", 3, "--predictions", "oof.parquet"]
    summary = idsctl("train", toy / "flows.parquet", *line, "--json").json
    idsctl("vote", "oof.parquet")
    verdicts = pd.read_parquet("oof.verdicts.parquet")
    columns = ["flow_id", "label"]
    assert_frame_equal(verdicts[columns], pd.read_parquet(toy / "flows.parquet")[columns])
    assert (verdicts.votes == 3).all()
    folds = summary["cross_validation"]
    assert reported("oof.verdicts.parquet")["evaluation"] == folds | {"pooled": None}
    assert folds["pooled"]["errors"] == folds["controllers"]["c1"]["errors"]


def test_a_result_on_held_out_rows_is_called_validation(toy):
    shown = idsctl("report", toy / "model.joblib").stdout
    assert "Held out for validation" in shown
    assert "also stopped training and set the threshold" in " ".join(shown.split())
    assert not re.search(r"\btest(ed)?\b", shown + idsctl("train", "--help").stdout)


def test_no_false_alarm_rate_is_promised_from_the_training_rows():
    table = toy_table()
    few = table[table.label == "normal"].head(9)
    pd.concat([few, table[table.label != "normal"]]).to_csv("few.csv", index=False)
    shown = idsctl("train", "few.csv").stderr
    assert "false alarms are not measured" in shown
    assert "per million" not in shown


def test_copies_of_a_row_cannot_teach_its_label_across_a_split():
    noise = toy_table(300).assign(label=np.random.default_rng(0).choice(["normal", "x"], 300))
    pd.concat([noise] * 8).to_csv("copies.csv", index=False)
    summary = idsctl("train", "copies.csv", "--folds", 3, "--json").json
    assert summary["cross_validation"]["metrics"]["accuracy"] < 0.62
    assert summary["validation"]["metrics"]["accuracy"] < 0.8


def test_each_fold_has_its_own_figures_which_add_up_to_the_whole():
    table = toy_table(300)
    table.loc[:40, "label"] = "probe"
    table.to_csv("noisy.csv", index=False)
    summary = idsctl("train", "noisy.csv", "--folds", 3, "-o", "m", "--json").json
    folds, whole = pd.DataFrame(summary["fold_metrics"]), summary["cross_validation"]["metrics"]
    assert len(folds) == 3
    for count in ("flows", "errors", "false_positives"):
        assert folds[count].sum() == whole[count] > 0

    lines = [" ".join(line.split()) for line in idsctl("report", "m").stdout.splitlines()]
    at = lines.index("fold flows errors accuracy detection rate false positive rate F1")
    assert lines[at + 1].startswith(f"1 {folds.flows[0]} {folds.errors[0]} {folds.accuracy[0]:.2%}")
    assert lines[at + 4].startswith(f"mean 100.0 {folds.errors.mean():.1f} ")
    assert lines[at + 5].startswith("standard deviation ")
    assert lines[at + 5].endswith(f" {folds.f1.std():.4f}")
    assert "standard deviation" in idsctl("report", "m", "--format", "html").stdout

    updated = idsctl("train", "--update", "m", "noisy.csv", "-o", "new", "--json").json
    assert updated["fold_metrics"] == []
    assert updated["importances"] == summary["importances"]
