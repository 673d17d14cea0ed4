"""Scoring flows by their distance from a network's habits."""

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.features.encoding import MISSING
from idsctl.models.predictors import KMeansModel, Nominal, Quantity

_UNSEEN = 1.5
"""How much further an unseen value is than a common one from the rest."""
_MISSING_AT = -3.0
"""In spreads from the mean."""
_REPETITION_POWER = 0.5
_NEAR = 0.1
"""Added to every distance, so that even a familiar flow can be repeated too often."""
_LARGEST = np.float32(1e30)


class Space:
    """Places flows so that the distance between two says how unlike they are."""

    def __init__(self, quantities: list[Quantity], nominals: list[Nominal]) -> None:
        self._nominals = nominals
        self._columns = [each.column for each in quantities]
        scales = [(each.unit, each.mean, each.spread, each.weight) for each in quantities]
        self._scales = np.array(scales, np.float32).reshape(-1, 4).T
        marked = [each.column for each in nominals for _ in range(len(each.common) + 1)]
        self.column_of_axis = np.array([*self._columns, *marked], int)

    def points(self, features: Array) -> Array:
        """Of shape (rows, axes). Both logarithms keep one wild feature from drowning the rest."""
        unit, mean, spread, weight = self._scales
        values = features[:, self._columns]
        with np.errstate(over="ignore"):
            logs = np.copysign(np.log1p(np.minimum(np.abs(values) / unit, _LARGEST)), values)
        standard = np.where(values == MISSING, _MISSING_AT, (logs - mean) / spread)
        axes = [weight * np.arcsinh(standard)]
        for each in self._nominals:
            values = features[:, [each.column]]
            axes += [each.weight * (values == each.common)]
            axes += [each.weight * _UNSEEN * ~np.isin(values, each.seen)]
        return np.hstack(axes, dtype=np.float32)


class HabitsScorer:
    def __init__(self, habits: KMeansModel, features: int, classes: int) -> None:
        self._space, self._habits = Space(habits.quantities, habits.nominals), habits
        self._counts = np.array([0, *habits.repetition, *habits.crowding])
        columns = self._space.column_of_axis
        if classes != 2 or not {*columns, *self._counts} <= {*range(features)}:
            raise ValueError("the habits do not fit the features and classes")
        self._centres = np.frombuffer(habits.centres, "<f4").reshape(-1, len(columns))
        self._feature_of_axis = np.eye(features, dtype=np.float32)[columns]

    def distances(self, features: Array) -> Array:
        distances: Array = np.sqrt(self._deviations(features).sum(axis=1, dtype=float))
        return distances

    def predict(self, features: Array, threshold: float) -> tuple[Array, Array]:
        distances = self.distances(features)
        repeats = self._repeats(features, distances).max(axis=1)
        oddness = (distances + _NEAR) * (1 + repeats) ** _REPETITION_POWER
        scores = (oddness / (oddness + 1)).astype(np.float32)
        return scores, (scores >= threshold).astype(int)

    def attributions(self, features: Array) -> Array:
        attributions: Array = self._deviations(features) @ self._feature_of_axis
        repeats = self._repeats(features, np.sqrt(attributions.sum(axis=1)))
        # Repetition takes the part of the score that it adds.
        part = 1 - (1 + repeats.max(axis=1)) ** -_REPETITION_POWER
        attributions[np.arange(len(attributions)), self._counts[repeats.argmax(axis=1)]] += (
            part * attributions.max(axis=1)
        )
        return attributions.T

    def _deviations(self, features: Array) -> Array:
        """The squared distance from the nearest habit, along each axis."""
        points = self._space.points(features)
        nearness = points @ self._centres.T - (self._centres**2).sum(axis=1) / 2
        squares: Array = (points - self._centres[nearness.argmax(axis=1)]) ** 2
        return squares

    def _repeats(self, features: Array, distances: Array) -> Array:
        """The counts that tell against each flow, after a column of zeros."""
        own = features[:, self._habits.repetition]
        crowd = features[:, self._habits.crowding] * (distances > self._habits.familiar)[:, None]
        repeats: Array = np.column_stack([np.zeros(len(features)), own, crowd]).clip(0)
        return repeats
