"""Mapping encoded features onto [0, 1], alike in training and in scoring."""

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import kernel
from idsctl.flows.derived import ratio
from idsctl.models.predictors import FeatureScale

_HALVINGS = 8
MAX_KNOTS = 1 << _HALVINGS
_BLOCK_ROWS = 256


class Scaler:
    """Applies each feature's piecewise linear scale."""

    def __init__(self, scales: list[FeatureScale]) -> None:
        """Raises ValueError for a scale that the kernel could not follow within its arrays."""
        shape = len(scales), MAX_KNOTS
        self._knots = np.full(shape, np.inf), np.zeros(shape), np.zeros(shape)
        for scale, points, places, slopes in zip(scales, *self._knots, strict=True):
            count = len(scale.points)
            if not 0 < count == len(scale.places) <= MAX_KNOTS:
                raise ValueError("a feature's scale is impossible")
            points[:count], places[:count] = scale.points, scale.places
            slopes[: count - 1] = ratio(np.diff(scale.places), np.diff(scale.points))

    def __call__(self, features: Array) -> Array:
        """Scale the features, and leave any tokens as they are. Each output row is contiguous."""
        scaled = np.empty(features.shape, np.float32)
        scaled[:, len(self._knots[0]) :] = features[:, len(self._knots[0]) :]
        _interpolate(np.ascontiguousarray(features.T), *self._knots, scaled)
        return scaled


@kernel
def _interpolate(
    by_feature: Array, points: Array, places: Array, slopes: Array, scaled: Array
) -> None:
    """As `np.interp` for each feature, but with a search that has no branch to mispredict."""
    for first in range(0, len(scaled), _BLOCK_ROWS):
        for column in range(len(points)):
            own = points[column]
            for row in range(first, min(first + _BLOCK_ROWS, len(scaled))):
                value, knot = max(by_feature[column, np.uint64(row)], own[0]), np.uint64(0)
                for halving in range(_HALVINGS):
                    further = knot + np.uint64(MAX_KNOTS >> halving + 1)
                    knot = further if own[further] <= value else knot
                rise = slopes[column, knot] * (value - own[knot])
                scaled[np.uint64(row), column] = places[column, knot] + rise
