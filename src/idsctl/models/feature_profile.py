"""Each feature's distribution in the training data, for explaining alerts and detecting drift."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from idsctl._internal.arrays import Array

_QUANTILES = np.linspace(0, 1, 17)
_SAMPLED_ROWS = 100_000
_TOLERANCE = 4
"""How many times its usual share a bin may hold. One part of a network is not like the whole."""


@dataclass(frozen=True)
class FeatureProfile:
    """A histogram of one encoded feature. Each point is a bin, and so is each gap beside one."""

    value: float
    """The typical benign value: the median, or the mode if the feature is categorical."""
    points: list[float]
    """Quantiles of the benign flows, and the extremes of all flows."""
    shares: list[float]
    """The share of the benign flows in each bin."""

    def __post_init__(self) -> None:
        if len(self.shares) != 2 * len(self.points) + 1:
            raise ValueError("a feature's bins do not fit their edges")

    @classmethod
    def of(cls, benign: Array, all_values: Array, is_categorical: bool) -> Self:
        """Profile a feature from its benign values. `all_values` gives the extremes."""
        quantiles = np.quantile(benign, _QUANTILES, method="lower")
        points = np.unique([*quantiles, all_values.min(), all_values.max()]).tolist()
        return cls(_typical(benign, is_categorical), points, _shares(benign, points).tolist())

    def blended(self, benign: Array, weight: float, is_categorical: bool) -> Self:
        """Return the profile with new benign values mixed in, at a weight between 0 and 1."""
        shares = (1 - weight) * np.array(self.shares) + weight * _shares(benign, self.points)
        value = _typical(benign, is_categorical) if weight > 0.5 else self.value
        return replace(self, value=value, shares=shares.tolist())

    def bins(self, values: Array) -> Array:
        """Return the bin of each value."""
        return _bins(values, self.points)

    def drift_count(self, unflagged: Array, flagged: Array | None) -> float:
        """Count the flows that do not fit the profile, given each bin's flows by verdict.

        Attacks are expected to be unusual, so flagged flows count only if they lie beyond all that
        was seen. Give None for a feature that has no such bound.
        """
        shares = np.array(self.shares)
        surplus = np.maximum(0, unflagged - _TOLERANCE * shares * unflagged.sum())
        beyond = 0 if flagged is None else sum(flagged[end] for end in (0, -1) if not shares[end])
        return float(surplus.sum() + beyond)


def profile_sample(is_benign: Array) -> Array:
    """Return the indices of enough benign rows to profile the features on, in random order."""
    return np.random.default_rng(0).permutation(np.flatnonzero(is_benign))[:_SAMPLED_ROWS]


def _typical(values: Array, is_categorical: bool) -> float:
    if not is_categorical:
        return float(np.quantile(values, 0.5, method="lower"))
    return float(np.bincount(values.astype(int)).argmax())


def _bins(values: Array, points: list[float]) -> Array:
    return np.searchsorted(points, values, "left") + np.searchsorted(points, values, "right")


def _shares(values: Array, points: list[float]) -> Array:
    return np.bincount(_bins(values, points), minlength=2 * len(points) + 1) / len(values)
