"""What each feature was like in training, for explaining alerts and noticing strange traffic."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from idsctl._internal.arrays import Array

_QUANTILES = np.linspace(0, 1, 17)
_SAMPLED_ROWS = 100_000
_LEEWAY = 4
"""Times its usual share that a bin may hold. One part of a network is not like the whole."""


@dataclass(frozen=True)
class FeatureProfile:
    """Values are encoded. Each point is a bin of its own, and so is each stretch beside one."""

    value: float
    """Among benign flows: the median, or the commonest if the feature is nominal."""
    points: list[float]
    """Quantiles of the benign flows, and the extremes of all flows."""
    shares: list[float]
    """Of the benign flows, in each bin."""

    def __post_init__(self) -> None:
        if len(self.shares) != 2 * len(self.points) + 1:
            raise ValueError("a feature's bins do not fit their edges")

    @classmethod
    def of(cls, benign: Array, every: Array, is_nominal: bool) -> Self:
        quantiles = np.quantile(benign, _QUANTILES, method="lower")
        points = np.unique([*quantiles, every.min(), every.max()]).tolist()
        return cls(_typical(benign, is_nominal), points, _shares(benign, points).tolist())

    def blended(self, benign: Array, weight: float, is_nominal: bool) -> Self:
        shares = (1 - weight) * np.array(self.shares) + weight * _shares(benign, self.points)
        value = _typical(benign, is_nominal) if weight > 0.5 else self.value
        return replace(self, value=value, shares=shares.tolist())

    def bins(self, values: Array) -> Array:
        return _bins(values, self.points)

    def drift_count(self, acquitted: Array, flagged: Array | None) -> float:
        """How many flows are out of place, given each bin's count of them by their verdict.

        Attacks are expected to be unusual, so alerts count only if beyond all that was seen.
        Give none for a feature that has no such bound.
        """
        shares = np.array(self.shares)
        surplus = np.maximum(0, acquitted - _LEEWAY * shares * acquitted.sum())
        beyond = 0 if flagged is None else sum(flagged[end] for end in (0, -1) if not shares[end])
        return float(surplus.sum() + beyond)


def profile_sample(is_benign: Array) -> Array:
    """The numbers of enough rows to tell what is usual."""
    return np.random.default_rng(0).permutation(np.flatnonzero(is_benign))[:_SAMPLED_ROWS]


def _typical(values: Array, is_nominal: bool) -> float:
    if not is_nominal:
        return float(np.quantile(values, 0.5, method="lower"))
    return float(np.bincount(values.astype(int)).argmax())


def _bins(values: Array, points: list[float]) -> Array:
    return np.searchsorted(points, values, "left") + np.searchsorted(points, values, "right")


def _shares(values: Array, points: list[float]) -> Array:
    return np.bincount(_bins(values, points), minlength=2 * len(points) + 1) / len(values)
