"""Thresholds, reasons, drift, honest splits, updates, and the model of normal traffic."""

import re
from pathlib import Path

import iot_site
import joblib
import numpy as np
import pandas as pd
import pytest
from conftest import idsctl, reported, toy_table
from packets import pcap

from idsctl.artifacts.arguments import open_inputs
from idsctl.evaluation.splits import splitting
from idsctl.inputs.flows import Flows
from idsctl.inputs.reading import Reading
from idsctl.models.calibration import THRESHOLDS, Calibration, histogram


def blurred(rows, seed, shift=0.0):
    """Classes that overlap, so that there are errors to trade. `shift` moves the benign ones."""
    random = np.random.default_rng(seed)
    is_attack = random.random(rows) < 0.3
    level = random.normal(np.where(is_attack, 4, shift)).round(3)
    label = np.where(is_attack, "probe", "normal")
    return pd.DataFrame(
        {"level": level, "noise": random.normal(size=rows).round(3), "label": label}
    )


def saved(table, name="table.csv"):
    table.to_csv(name, index=False)
    return name


def detected(inputs, model, *options):
    result = idsctl("detect", inputs, "-m", model, "-o", "d.parquet", "--json", *options)
    return pd.read_parquet("d.parquet"), result


def false_alarm_rate(table, model, *options):
    detections, _ = detected(saved(table), model, *options)
    return detections.attack[detections.label == "benign"].mean()


def thresholds(model):
    return [member["threshold"] for member in joblib.load(model)["members"]]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("blurred")
    idsctl("train", saved(blurred(30_000, 0), directory / "t.csv"), "-o", directory / "m")
    return directory / "m"


@pytest.mark.parametrize("seed", range(5))
def test_a_budgets_threshold_is_the_lowest_that_keeps_it(seed):
    scores = np.random.default_rng(seed).beta(0.2, 3, 500)
    calibration = Calibration.of(histogram(scores), histogram(scores[:0]))
    for rate in (0, 0.01, 0.3):
        threshold = calibration.within(rate)
        assert threshold == min(each for each in THRESHOLDS if (scores >= each).mean() <= rate)
        assert calibration.false_alarm_rate(threshold) == (scores >= threshold).mean()


def test_the_default_threshold_moves_for_fewer_errors_but_not_for_luck():
    def chosen(misplaced):
        benign, attacks = np.array([0.01] * 99 + [0.7] * misplaced), np.full(99, 0.9)
        return Calibration.of(histogram(benign), histogram(attacks)).fewest_errors()

    assert chosen(2) == 0.5
    assert 0.7 < chosen(20) <= 0.9


def test_a_budget_is_kept_on_new_flows_and_so_is_the_forecast(model):
    fresh = blurred(30_000, 1)
    for written, rate in (("0.05", 0.05), ("20%", 0.2)):
        assert false_alarm_rate(fresh, model, "--false-alarm-rate", written) == pytest.approx(
            rate, 0.3
        )
    forecast = reported(model)["false_alarms_per_million"] / 1e6
    assert false_alarm_rate(fresh, model) == pytest.approx(forecast, 0.5)
    assert (
        "too few to promise" in detected("table.csv", model, "--false-alarm-rate", 1e-6)[1].stderr
    )


@pytest.mark.parametrize("rate", ["1", "5", "-0.1", "nan", "many"])
def test_a_budget_must_be_a_share(model, rate):
    idsctl("detect", "x", "-m", model, "--false-alarm-rate", rate, status=2)


def test_a_labelled_update_fits_the_threshold_to_local_traffic(model):
    before, later = model.read_bytes(), blurred(10_000, 3, shift=1.5)
    idsctl("train", "--update", model, saved(blurred(10_000, 2, shift=1.5)), "-o", "new")
    assert model.read_bytes() == before
    assert false_alarm_rate(later, "new") < false_alarm_rate(later, model) / 2
    assert false_alarm_rate(later, "new", "--false-alarm-rate", 0.05) < 0.08


def test_unlabelled_attacks_never_teach_an_update_to_miss_them(model):
    local = saved(blurred(5000, 2).drop(columns="label"), "local.csv")
    convicted = detected(local, model)[0].attack.sum()
    rate = reported(model)["false_alarms_per_million"]
    for step in range(3):
        summary = idsctl(
            "train",
            "--update",
            f"m{step - 1}" if step else model,
            local,
            "-o",
            f"m{step}",
            "--json",
        ).json
        assert summary["updates"][-1]["left_out"] == convicted > 1000
        assert thresholds(f"m{step}") == thresholds(model)
        assert summary["false_alarms_per_million"] == pytest.approx(rate, 0.01)


def test_attacks_passed_off_as_benign_do_not_blind_a_model(model):
    attacks = blurred(50_000, 2).query("label == 'probe'")
    result = idsctl("train", "--update", model, saved(attacks), "--label", "benign", "-o", "new")
    assert "false alarms among them went from" in result.stderr
    assert detected("table.csv", "new")[0].attack.mean() > 0.8

    idsctl("train", "--model", "baseline", saved(blurred(2000, 0, shift=-5)), "-o", "b")
    refusal = idsctl("train", "--update", "b", saved(attacks), "--label", "benign", status=1)
    assert "convicts most" in refusal.stderr


def test_an_update_refuses_what_it_cannot_do(model):
    local = saved(blurred(50, 2).assign(level=9).drop(columns="label"))
    assert "--label benign" in idsctl("train", "--update", model, local, status=1).stderr
    assert "--binary" in idsctl("train", "--update", model, local, "--binary", status=2).stderr
    assert "input" in idsctl("train", "--update", model, local, "-o", model, status=2).stderr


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


def test_training_names_a_giveaway_and_counts_conflicts():
    table = toy_table()
    assert idsctl("train", saved(table), "--json").json["giveaways"] == {}
    table["ttl"] = np.where(table.label == "normal", 60, 250) + table.hops
    twins = table[table.label == "flood"].head(3).assign(label="normal")
    result = idsctl("train", saved(pd.concat([table, twins])), "--json")
    assert ([*result.json["giveaways"]], result.json["conflicts"]) == (["ttl"], 6)
    assert "decides the label: ttl" in result.stderr


def test_flows_with_context_are_split_by_time_within_each_input_and_class(site):
    rules = (site / "monday.csv").read_text() + (site / "tuesday.csv").read_text().partition("\n")[
        2
    ]
    Path("rules.csv").write_text(rules)
    idsctl("prepare", *site.glob("*.pcap"), "--labels", "rules.csv", "-o", "both.parquet")
    examples = Flows(open_inputs(["both.parquet"]), Reading()).examples()
    split, flows = (
        splitting(examples, examples.classes()[1]),
        examples.flows.select(examples.flows.schema.names).to_pandas(),
    )
    flows["end"] = flows.start + pd.to_timedelta(flows.duration, "s")
    flows["held"], flows["fold"] = split.held_out(0.1, None), split.folds(3, 0)
    for _, own in flows.sort_values("end").groupby([flows.start.dt.date, "label"]):
        assert own.held.is_monotonic_increasing
        assert own.fold.is_monotonic_increasing
        assert own.held.sum() == len(own) // 10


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
    assert flagged["benign"] < 0.01  # Among them are the usual clients of the flooded broker.
    assert {*detections.predicted} == {"benign", "anomaly"}
    assert not any(
        re.search(r" (\w+) \(usual \1\)", each)
        for each in detections.reasons.dropna()
        if "." not in each
    )
    assert "src_ports" in detections[detections.label == "scan"].reasons.iloc[-1]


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
