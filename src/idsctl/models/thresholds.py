"""How a member scored flows that it had not learned from, and the thresholds that follow."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.evaluation.metrics import ratio

THRESHOLDS = 1 / (1 + np.exp(-np.arange(-800, 801) / 40))
"""Those that can be chosen. They are evenly spaced in log-odds, so the tails are fine-grained."""
_EVEN = len(THRESHOLDS) // 2
_LUCK = 2.0
"""Standard errors by which a threshold must beat one half, since few flows lie near either."""
_KEPT_ATTACKS = 0.9


def _position(threshold: float) -> int:
    return min(int(np.searchsorted(THRESHOLDS, threshold)), len(THRESHOLDS) - 1)


def histogram(scores: Array) -> Array:
    """Count the scores below the first threshold, and then from each threshold up to the next."""
    bins = np.searchsorted(THRESHOLDS, scores, side="right")
    return np.bincount(bins, minlength=len(THRESHOLDS) + 1).astype(float)


@dataclass(frozen=True)
class Calibration:
    histograms: bytes
    """Little-endian float32: that of the benign flows, and then that of the attacks."""

    def __post_init__(self) -> None:
        if not (self.counts >= 0).all() or not self.counts[0].sum() > 0:
            raise ValueError("a member's validation scores are missing")

    @classmethod
    def of(cls, benign: Array, attacks: Array) -> Self:
        return cls(np.array([benign, attacks], "<f4").tobytes())

    @property
    def counts(self) -> Array:
        return np.frombuffer(self.histograms, "<f4").reshape(2, len(THRESHOLDS) + 1).astype(float)

    @property
    def benign_flows(self) -> int:
        return round(float(self.counts[0].sum()))

    def false_alarm_rate(self, threshold: float) -> float:
        return float(self._flagged()[0, _position(threshold)] / self.counts[0].sum())

    def detection_rate(self, threshold: float) -> float | None:
        return ratio(float(self._flagged()[1, _position(threshold)]), float(self.counts[1].sum()))

    def balanced_accuracy(self, threshold: float) -> float:
        """Balanced accuracy, by the rule of succession: few flows cannot show a flawless voter."""
        alarms, caught = (self._flagged()[:, _position(threshold)] + 1) / (self.counts.sum(1) + 2)
        return float(1 - alarms + caught) / 2

    def fewest_errors(self) -> float:
        """However many benign flows outweigh them, most attacks that one half catches are kept."""
        alarms, caught = self._flagged()
        moved = np.abs(alarms - alarms[_EVEN]) + np.abs(caught - caught[_EVEN])
        cost = alarms - caught + _LUCK * np.sqrt(moved)
        cost[caught < _KEPT_ATTACKS * caught[_EVEN]] = np.inf
        best = np.flatnonzero(cost <= cost.min() + 1e-6)
        return float(THRESHOLDS[best[np.abs(best - _EVEN).argmin()]])

    def within(self, false_alarm_rate: float) -> float:
        """The lowest threshold that flags no more than that share of the benign flows."""
        too_many = self._flagged()[0] > false_alarm_rate * self.counts[0].sum()
        return float(THRESHOLDS[min(too_many.sum(), len(THRESHOLDS) - 1)])

    def _flagged(self) -> Array:
        """Benign flows and attacks at or above each threshold."""
        return self.counts[:, :0:-1].cumsum(axis=1)[:, ::-1]
