"""Signs that a model's validation result is too good, or as good as the labels allow."""

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.evaluation.splits import GroupSplit
from idsctl.features.dataset import EncodedDataset
from idsctl.features.encoding import quantile_knots

_NEARLY = 0.98
_BINS = 256
_FEWEST_OF_EACH = 20
_SAMPLED_OF_EACH = 10_000


def giveaways(rows: EncodedDataset, features: list[str]) -> dict[str, float]:
    """The features that alone tell attacks from benign flows, with their balanced accuracy.

    Each is judged as a look-up table that is filled from half of the rows and tried on the rest.
    """
    random = np.random.default_rng(0)
    sides = [np.flatnonzero(is_side) for is_side in (rows.classes == 0, rows.classes > 0)]
    if min(map(len, sides)) < _FEWEST_OF_EACH:
        return {}
    benign, attacks = (rows.features(random.permutation(s)[:_SAMPLED_OF_EACH]).T for s in sides)
    accuracies = zip(features, map(_accuracy_alone, benign, attacks), strict=False)
    found = [(name, accuracy) for name, accuracy in accuracies if accuracy >= _NEARLY]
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


def conflicts(groups: GroupSplit, classes: Array) -> int:
    """The flows that have a twin, alike in every feature, of another class."""
    is_mixed = np.zeros(len(groups), bool)
    is_mixed[groups.of_row[classes != groups.classes[groups.of_row]]] = True
    return int(is_mixed[groups.of_row].sum())
