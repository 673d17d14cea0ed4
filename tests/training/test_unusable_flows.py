"""Flows that no model can be trained on."""

import pytest
from support.cli import refused
from support.toy_data import toy_table


@pytest.mark.parametrize("command", ["train", "train --model pcnn --binary", "select"])
def test_flows_that_teach_nothing_are_refused(command):
    table = toy_table()
    for name, rows, cause in [
        ("calm.csv", table[table.label == "normal"], "only one class"),
        ("stormy.csv", table[table.label != "normal"], "--benign"),
        ("unlabelled.csv", table.drop(columns="label"), "no flow has a label"),
        ("tiny.csv", table.groupby("label").head(1), "too few"),
    ]:
        rows.to_csv(name, index=False)
        refused(f"{command} {name}", name, cause)
