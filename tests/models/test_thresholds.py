"""Thresholds, by default and under a false-alarm budget."""

import numpy as np
import pytest
from support.cli import idsctl, reported
from support.overlapping_classes import blurred, detected, false_alarm_rate

from idsctl.models.thresholds import THRESHOLDS, Calibration, histogram


@pytest.mark.parametrize("seed", range(5))
def test_a_budgets_threshold_is_the_lowest_that_keeps_it(seed):
    scores = np.random.default_rng(seed).beta(0.2, 3, 500)
    calibration = Calibration.of(histogram(scores), histogram(scores[:0]))
    for rate in (0, 0.01, 0.3):
        threshold = calibration.threshold_at_fpr(rate)
        assert threshold == min(each for each in THRESHOLDS if (scores >= each).mean() <= rate)
        assert calibration.false_alarm_rate(threshold) == (scores >= threshold).mean()


def test_the_default_threshold_moves_for_fewer_errors_but_not_for_luck():
    def chosen(misplaced):
        benign, attacks = np.array([0.01] * 99 + [0.7] * misplaced), np.full(99, 0.9)
        return Calibration.of(histogram(benign), histogram(attacks)).threshold_of_fewest_errors()

    assert chosen(2) == 0.5
    assert 0.7 < chosen(20) <= 0.9


def test_a_budget_is_kept_on_new_flows_and_so_is_the_forecast(blurred_model):
    fresh = blurred(30_000, 1)
    for written, rate in (("0.05", 0.05), ("20%", 0.2)):
        assert false_alarm_rate(
            fresh, blurred_model, "--false-alarm-rate", written
        ) == pytest.approx(rate, 0.3)
    forecast = reported(blurred_model)["false_alarms_per_million"] / 1e6
    assert false_alarm_rate(fresh, blurred_model) == pytest.approx(forecast, 0.5)
    assert (
        "too few to promise"
        in detected("table.csv", blurred_model, "--false-alarm-rate", 1e-6)[1].stderr
    )


@pytest.mark.parametrize("rate", ["1", "5", "-0.1", "nan", "many"])
def test_a_budget_must_be_a_share(blurred_model, rate):
    idsctl("detect", "x", "-m", blurred_model, "--false-alarm-rate", rate, status=2)
