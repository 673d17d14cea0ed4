"""Binary metrics, attack against benign, accumulated batch by batch."""

import math
from dataclasses import dataclass

import numpy as np

from idsctl._internal.arrays import Array

_MAX_DISTINCT_SCORES = 1 << 18
_MAX_POINTS = 300


@dataclass(frozen=True)
class Metrics:
    """A confusion matrix and its metrics. Attacks are the positives; an undefined metric is
    None."""

    flows: int
    errors: int
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    mcc: float | None
    detection_rate: float | None
    false_alarm_rate: float | None
    """The false positive rate."""
    roc_auc: float | None
    pr_auc: float | None
    """Average precision."""


@dataclass(frozen=True)
class Curves:
    """Points of the ROC and PR curves as the threshold falls: as many as a drawing can show."""

    false_alarm_rate: list[float]
    recall: list[float]
    precision: list[float]


def ratio(part: float, whole: float) -> float | None:
    """Divide, or return None if there is nothing to divide by."""
    return part / whole if whole else None


class MetricsAccumulator:
    """Accumulates `Metrics` and `Curves` in bounded memory.

    The areas are exact up to 262,144 distinct scores. Beyond that scores are rounded, first in
    their least significant bits.
    """

    def __init__(self) -> None:
        self._confusion = np.zeros(4, int)
        self._scores = np.zeros(0, np.uint32)  # Non-negative floats sort as their bits do.
        self._counts = np.zeros((2, 0))  # Of benign flows and of attacks, for each score.
        self._dropped_bits = 0

    def add(self, is_attack: Array, flagged: Array, scores: Array) -> None:
        """Count a batch of flows, given each one's truth, verdict and score."""
        self._confusion += np.bincount(2 * is_attack + flagged, minlength=4)
        bits = np.abs(scores.astype(np.float32)).view(np.uint32) >> self._dropped_bits
        counts = np.hstack([self._counts, [~is_attack, is_attack]])
        self._merge(np.concatenate([self._scores, bits]), counts)
        while len(self._scores) > _MAX_DISTINCT_SCORES:
            self._dropped_bits += 1
            self._merge(self._scores >> 1, self._counts)

    def metrics(self) -> Metrics:
        """Return the metrics of the flows so far."""
        tn, fp, fn, tp = self._confusion.tolist()
        flows = tn + fp + fn + tp
        roc_auc, pr_auc = self._areas() if tn + fp and fn + tp else (None, None)
        return Metrics(
            flows=flows,
            errors=fp + fn,
            true_positives=tp,
            false_positives=fp,
            false_negatives=fn,
            true_negatives=tn,
            accuracy=ratio(tp + tn, flows),
            precision=ratio(tp, tp + fp),
            recall=ratio(tp, tp + fn),
            f1=ratio(2 * tp, 2 * tp + fp + fn),
            mcc=ratio(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
            detection_rate=ratio(tp, tp + fn),
            false_alarm_rate=ratio(fp, fp + tn),
            roc_auc=roc_auc,
            pr_auc=pr_auc,
        )

    def curves(self) -> Curves | None:
        """Return the ROC and PR curves, or None unless both classes occurred."""
        fp, tp = self._counts[:, ::-1].cumsum(axis=1)
        if not (len(fp) and fp[-1] and tp[-1]):
            return None
        points = np.array([fp / fp[-1], tp / tp[-1], tp / (tp + fp)])
        # False alarms are drawn on a logarithmic scale. Keep both ends of every visible step.
        seen = np.rint([10 * np.log10(1 + fp), *100 * points[1:]])
        moves = np.count_nonzero(np.diff(seen, prepend=-1, append=-1), axis=0)
        kept = np.flatnonzero(moves[:-1] | moves[1:])
        kept = kept[np.unique(np.linspace(0, len(kept) - 1, _MAX_POINTS).round()).astype(int)]
        return Curves(*points[:, kept].round(8).tolist())

    def _merge(self, scores: Array, counts: Array) -> None:
        self._scores, position = np.unique(scores, return_inverse=True)
        self._counts = np.array([np.bincount(position, row, len(self._scores)) for row in counts])

    def _areas(self) -> tuple[float, float]:
        """Lower the threshold through the scores; each step flags that score's flows."""
        benign, attacks = self._counts[:, ::-1]
        fp, tp = np.cumsum(benign), np.cumsum(attacks)
        roc = np.sum(benign * (tp - attacks / 2)) / (fp[-1] * tp[-1])
        average_precision = np.sum(attacks * tp / (tp + fp)) / tp[-1]
        return float(roc), float(average_precision)
