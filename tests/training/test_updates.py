"""`train --update`: fitting a model to local traffic."""

import pytest
from support.cli import idsctl, reported
from support.overlapping_classes import blurred, detected, false_alarm_rate, saved, thresholds


def test_a_labelled_update_fits_the_threshold_to_local_traffic(blurred_model):
    before, later = blurred_model.read_bytes(), blurred(10_000, 3, shift=1.5)
    idsctl("train", "--update", blurred_model, saved(blurred(10_000, 2, shift=1.5)), "-o", "new")
    assert blurred_model.read_bytes() == before
    assert false_alarm_rate(later, "new") < false_alarm_rate(later, blurred_model) / 2
    assert false_alarm_rate(later, "new", "--false-alarm-rate", 0.05) < 0.08


def test_unlabelled_attacks_never_teach_an_update_to_miss_them(blurred_model):
    local = saved(blurred(5000, 2).drop(columns="label"), "local.csv")
    flagged = detected(local, blurred_model)[0].attack.sum()
    rate = reported(blurred_model)["false_alarms_per_million"]
    for step in range(3):
        summary = idsctl(
            "train",
            "--update",
            f"m{step - 1}" if step else blurred_model,
            local,
            "-o",
            f"m{step}",
            "--json",
        ).json
        assert summary["updates"][-1]["left_out"] == flagged > 1000
        assert thresholds(f"m{step}") == thresholds(blurred_model)
        assert summary["false_alarms_per_million"] == pytest.approx(rate, 0.01)


def test_attacks_passed_off_as_benign_do_not_blind_a_model(blurred_model):
    attacks = blurred(50_000, 2).query("label == 'probe'")
    result = idsctl(
        "train", "--update", blurred_model, saved(attacks), "--label", "benign", "-o", "new"
    )
    assert "false alarms among them went from" in result.stderr
    assert detected("table.csv", "new")[0].attack.mean() > 0.8

    idsctl("train", "--model", "baseline", saved(blurred(2000, 0, shift=-5)), "-o", "b")
    refusal = idsctl("train", "--update", "b", saved(attacks), "--label", "benign", status=1)
    assert "flags most" in refusal.stderr


def test_an_update_refuses_what_it_cannot_do(blurred_model):
    local = saved(blurred(50, 2).assign(level=9).drop(columns="label"))
    assert "--label benign" in idsctl("train", "--update", blurred_model, local, status=1).stderr
    assert (
        "--binary" in idsctl("train", "--update", blurred_model, local, "--binary", status=2).stderr
    )
    assert (
        "input"
        in idsctl("train", "--update", blurred_model, local, "-o", blurred_model, status=2).stderr
    )
