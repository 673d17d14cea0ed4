"""The reasons given for an alert, and drift from the training data."""

import re

import pytest
from support.cli import idsctl
from support.overlapping_classes import detected, saved
from support.toy_data import toy_table


def test_reasons_give_the_flows_value_beside_the_usual_one(toy):
    table, training = toy_table(seed=1), toy_table()
    idsctl("train", toy / "flows.parquet", "-o", "m")
    detections, _ = detected(saved(table), "m")
    assert detections.reasons.notna().equals(detections.attack)
    for row in detections[detections.attack].itertuples():
        name, value, usual = re.match(r"(\w+) (\S+) \(usual (\S+)\)", row.reasons).groups()
        assert float(value) == pytest.approx(table[name][row.Index], 0.01)
        assert float(usual) == pytest.approx(
            training[name][training.label == "normal"].median(), abs=1
        )


def test_drift_is_named_by_feature_and_reaches_the_report(toy):
    table, model = toy_table(seed=1), toy / "model.joblib"
    for same in (table, table[table.label == "normal"], table[table.label == "flood"]):
        assert detected(saved(same), model)[1].json["drift"] == {}
    _, result = detected(saved(table.assign(hops=table.hops + 30, service="quic")), model)
    assert {*result.json["drift"]} == {"hops", "service"}
    assert "unlike the training data in hops" in idsctl("report", "d.parquet").stdout


def test_an_update_makes_local_traffic_familiar(toy):
    local = saved(toy_table(2000, seed=1).assign(service="quic"))
    idsctl("train", "--update", toy / "model.joblib", local, "-o", "new")
    assert detected(local, "new")[1].json["drift"] == {}
