"""Signs that a model's validation result is too good, or as good as the labels allow."""

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.evaluation.splits import GroupSplit
from idsctl.features.encoding import quantile_knots

_LEAKY_ACCURACY = 0.98
_BINS = 256
_MIN_ROWS_OF_EACH = 20


def leaky_features(benign: Array, attacks: Array, features: list[str]) -> dict[str, float]:
    """Return the features that alone tell attacks from benign flows, with their balanced accuracy.

    Takes a sample of encoded rows of each, in random order. A feature is tested as a look-up table
    that is filled from half of the rows and tried on the rest.
    """
    if min(len(benign), len(attacks)) < _MIN_ROWS_OF_EACH:
        return {}
    accuracies = zip(features, map(_accuracy_alone, benign.T, attacks.T), strict=False)
    found = [(name, accuracy) for name, accuracy in accuracies if accuracy >= _LEAKY_ACCURACY]
    return dict(sorted(found, key=lambda each: -each[1]))


def _accuracy_alone(benign: Array, attacks: Array) -> float:
    known = np.concatenate([benign[::2], attacks[::2]])
    points, _ = quantile_knots(known, int(np.clip(len(known) // 4, 2, _BINS)))

    def shares(values: Array) -> Array:
        bins = np.searchsorted(points, values, side="right")
        return np.bincount(bins, minlength=len(points) + 1) / len(values)

    is_attack = shares(attacks[::2]) > shares(benign[::2])
    return (
        float(shares(attacks[1::2])[is_attack].sum() + shares(benign[1::2])[~is_attack].sum()) / 2
    )


def label_conflicts(groups: GroupSplit, classes: Array) -> int:
    """Count the flows that have a duplicate, alike in every feature, of another class."""
    is_mixed = np.zeros(len(groups), bool)
    is_mixed[groups.of_row[classes != groups.classes[groups.of_row]]] = True
    return int(is_mixed[groups.of_row].sum())
