"""Held-out rows and cross-validation."""

import re

import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal
from support.cli import idsctl, reported
from support.toy_data import toy_table


def test_folds_judge_every_flow_once_by_each_controller_in_order(toy):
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
