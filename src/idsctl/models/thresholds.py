"""Choosing a model's threshold from how it scored flows that it was not trained on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.evaluation.metrics import ratio

THRESHOLDS = 1 / (1 + np.exp(-np.arange(-800, 801) / 40))
"""The thresholds to choose from: evenly spaced in log-odds, so the tails are fine-grained."""
_ONE_HALF = len(THRESHOLDS) // 2
_STANDARD_ERRORS = 2.0
"""Standard errors by which a threshold must beat one half, since few flows lie near either."""
_MIN_RELATIVE_RECALL = 0.9


def _position(threshold: float) -> int:
    return min(int(np.searchsorted(THRESHOLDS, threshold)), len(THRESHOLDS) - 1)


def histogram(scores: Array) -> Array:
    """Count the scores below the first threshold, and then from each threshold up to the next."""
    bins = np.searchsorted(THRESHOLDS, scores, side="right")
    return np.bincount(bins, minlength=len(THRESHOLDS) + 1).astype(float)


@dataclass(frozen=True)
class Calibration:
    """Histograms of one member's validation scores, from which its threshold follows."""

    histograms: bytes
    """Little-endian float32: the histogram of the benign flows, then that of the attacks."""

    def __post_init__(self) -> None:
        if not (self.counts >= 0).all() or not self.counts[0].sum() > 0:
            raise ValueError("a member's validation scores are missing")

    @classmethod
    def of(cls, benign: Array, attacks: Array) -> Self:
        """Pack two results of `histogram`."""
        return cls(np.array([benign, attacks], "<f4").tobytes())

    @property
    def counts(self) -> Array:
        """The two histograms, of shape (2, bins)."""
        return np.frombuffer(self.histograms, "<f4").reshape(2, len(THRESHOLDS) + 1).astype(float)

    @property
    def benign_flows(self) -> int:
        """The number of benign flows that were scored."""
        return round(float(self.counts[0].sum()))

    def false_alarm_rate(self, threshold: float) -> float:
        """Return the false positive rate at a threshold."""
        return float(self._flagged()[0, _position(threshold)] / self.counts[0].sum())

    def detection_rate(self, threshold: float) -> float | None:
        """Return the true positive rate at a threshold, or None if no attack was scored."""
        return ratio(float(self._flagged()[1, _position(threshold)]), float(self.counts[1].sum()))

    def balanced_accuracy(self, threshold: float) -> float:
        """Return the balanced accuracy, Laplace-smoothed: few flows cannot show a flawless
        voter."""
        fpr, tpr = (self._flagged()[:, _position(threshold)] + 1) / (self.counts.sum(1) + 2)
        return float(1 - fpr + tpr) / 2

    def threshold_of_fewest_errors(self) -> float:
        """Return the threshold that makes the fewest errors, allowing for chance.

        However many benign flows outweigh them, most attacks that one half catches stay caught.
        """
        false_positives, true_positives = flagged = self._flagged()
        moved = np.abs(flagged - flagged[:, [_ONE_HALF]]).sum(axis=0)
        cost = false_positives - true_positives + _STANDARD_ERRORS * np.sqrt(moved)
        cost[true_positives < _MIN_RELATIVE_RECALL * true_positives[_ONE_HALF]] = np.inf
        best = np.flatnonzero(cost <= cost.min() + 1e-6)
        return float(THRESHOLDS[best[np.abs(best - _ONE_HALF).argmin()]])

    def threshold_at_fpr(self, false_alarm_rate: float) -> float:
        """Return the lowest threshold that flags no more than that share of the benign flows."""
        too_many = self._flagged()[0] > false_alarm_rate * self.counts[0].sum()
        return float(THRESHOLDS[min(too_many.sum(), len(THRESHOLDS) - 1)])

    def _flagged(self) -> Array:
        """Benign flows and attacks at or above each threshold."""
        return self.counts[:, :0:-1].cumsum(axis=1)[:, ::-1]
