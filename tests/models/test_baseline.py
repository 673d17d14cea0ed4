"""The model of normal traffic, which needs no labels."""

import re
from pathlib import Path

import iot_site
import joblib
from packets import pcap
from support.cli import idsctl
from support.overlapping_classes import detected, saved
from support.toy_data import toy_table


def test_unlabelled_flows_point_to_the_baseline(site):
    for options in ([], ["--label", "benign"]):
        assert (
            "--model baseline" in idsctl("train", site / "monday.pcap", *options, status=1).stderr
        )


def test_an_audit_needs_no_labels(site):
    quiet = iot_site.Site(seed=7)
    for live, hosts in (
        (quiet.sensor, iot_site.SENSORS),
        (quiet.camera, iot_site.CAMERAS),
        (quiet.laptop, iot_site.LAPTOPS),
    ):
        for address in hosts:
            live(address)
    Path("week").mkdir()
    Path("week/quiet.pcap").write_bytes(pcap(sorted(quiet.packets, key=lambda each: each.time)))
    idsctl("train", "--model", "baseline", "week")
    detections, _ = detected(
        site / "tuesday.pcap", "week.baseline.joblib", "--labels", site / "tuesday.csv"
    )
    flagged = detections.groupby("label").attack.mean()
    assert flagged[["scan", "flood", "password guessing"]].min() > 0.8
    assert flagged["beaconing"] > 0.75  # It misses 11 of the 60 calls.
    assert flagged["benign"] < 0.01  # Among them are the usual clients of the flooded broker.
    assert {*detections.predicted} == {"benign", "anomaly"}
    assert not any(
        re.search(r" (\w+) \(usual \1\)", each)
        for each in detections.reasons.dropna()
        if "." not in each
    )
    assert "src_ports" in detections[detections.label == "scan"].reasons.iloc[-1]


def test_the_default_budget_keeps_false_alarms_rare_and_finds_most_attacks():
    idsctl("train", "--model", "baseline", saved(toy_table(6000)), "-o", "m")
    detections, _ = detected(saved(toy_table(6000, seed=5)), "m")
    flagged = detections.groupby("label").attack.mean()
    assert flagged["benign"] < 0.003
    assert flagged["flood"] > 0.99
    assert flagged["probe"] > 0.7


def test_the_baseline_learns_nothing_from_labelled_attacks():
    table = toy_table()
    for name, rows in (("all", table), ("normal", table[table.label == "normal"])):
        idsctl("train", "--model", "baseline", saved(rows), "-o", name)
    assert joblib.load("all")["members"] == joblib.load("normal")["members"]


def test_an_unseen_attack_on_a_real_device_is_flagged_without_labels(data):
    captures = data / "flows/iot-23"
    idsctl("train", "--model", "baseline", *captures.glob("*-2[01]-1*"), "-o", "m")
    detections, _ = detected(next(captures.glob("34-1*")), "m")
    assert detections.attack[detections.label != "benign"].mean() > 0.9
