"""Scoring flows by their distance from the k-means centroids of normal traffic."""

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.features.encoding import MISSING
from idsctl.models.predictors import CategoricalAxes, KMeansModel, NumericAxis

_UNSEEN_WEIGHT = 1.5
"""How much further an unseen value is than a common one from the rest."""
_MISSING_AT = -3.0
"""Where a missing value lies, in standard deviations from the mean."""
_REPETITION_POWER = 0.5
_MIN_DISTANCE = 0.1
"""Added to every distance, so that even a familiar flow can be repeated too often."""
_LARGEST = np.float32(1e30)


class FeatureSpace:
    """Maps flows to points, so that the distance between two says how unlike they are."""

    def __init__(self, numeric: list[NumericAxis], categorical: list[CategoricalAxes]) -> None:
        self._categorical = categorical
        self._columns = [each.column for each in numeric]
        scales = [(each.unit, each.mean, each.spread, each.weight) for each in numeric]
        self._scales = np.array(scales, np.float32).reshape(-1, 4).T
        one_hot = [each.column for each in categorical for _ in range(len(each.common) + 1)]
        self.column_of_axis = np.array([*self._columns, *one_hot], int)

    def points(self, features: Array) -> Array:
        """Return the points, of shape (rows, axes). Two logarithms keep one wild feature from
        drowning the rest."""
        unit, mean, spread, weight = self._scales
        values = features[:, self._columns]
        with np.errstate(over="ignore"):
            logs = np.copysign(np.log1p(np.minimum(np.abs(values) / unit, _LARGEST)), values)
        standard = np.where(values == MISSING, _MISSING_AT, (logs - mean) / spread)
        axes = [weight * np.arcsinh(standard)]
        for each in self._categorical:
            values = features[:, [each.column]]
            axes += [each.weight * (values == each.common)]
            axes += [each.weight * _UNSEEN_WEIGHT * ~np.isin(values, each.seen)]
        return np.hstack(axes, dtype=np.float32)


class KMeansScorer:
    """The `Scorer` of a `baseline` model."""

    def __init__(self, model: KMeansModel, features: int, classes: int) -> None:
        self._space, self._model = FeatureSpace(model.quantities, model.nominals), model
        self._count_columns = np.array([0, *model.repetition, *model.crowding])
        columns = self._space.column_of_axis
        if classes != 2 or not {*columns, *self._count_columns} <= {*range(features)}:
            raise ValueError("the centroids do not fit the features and classes")
        self._centroids = np.frombuffer(model.centres, "<f4").reshape(-1, len(columns))
        self._feature_of_axis = np.eye(features, dtype=np.float32)[columns]

    def distances(self, features: Array) -> Array:
        """Return each flow's distance from its nearest centroid."""
        distances: Array = np.sqrt(self._deviations(features).sum(axis=1, dtype=float))
        return distances

    def predict(self, features: Array, threshold: float) -> tuple[Array, Array]:
        """Return each flow's anomaly score, between 0 and 1, and 1 where it meets the threshold."""
        distances = self.distances(features)
        repeats = self._repeats(features, distances).max(axis=1)
        anomaly = (distances + _MIN_DISTANCE) * (1 + repeats) ** _REPETITION_POWER
        scores = (anomaly / (anomaly + 1)).astype(np.float32)
        return scores, (scores >= threshold).astype(int)

    def attack_probabilities(self, features: Array) -> Array:
        """Return ones, since `anomaly` is the only class besides benign."""
        return np.ones((len(features), 1))

    def attributions(self, features: Array) -> Array:
        """Return each feature's part in the squared distance, of shape (features, rows)."""
        attributions: Array = self._deviations(features) @ self._feature_of_axis
        repeats = self._repeats(features, np.sqrt(attributions.sum(axis=1)))
        # Repetition takes the part of the score that it adds.
        part = 1 - (1 + repeats.max(axis=1)) ** -_REPETITION_POWER
        attributions[np.arange(len(attributions)), self._count_columns[repeats.argmax(axis=1)]] += (
            part * attributions.max(axis=1)
        )
        return attributions.T

    def _deviations(self, features: Array) -> Array:
        """Return the squared distance from the nearest centroid, along each axis."""
        points = self._space.points(features)
        nearness = points @ self._centroids.T - (self._centroids**2).sum(axis=1) / 2
        squares: Array = (points - self._centroids[nearness.argmax(axis=1)]) ** 2
        return squares

    def _repeats(self, features: Array, distances: Array) -> Array:
        """Return the counts that raise each flow's score, after a column of zeros."""
        own = features[:, self._model.repetition]
        fan_in = features[:, self._model.crowding] * (distances > self._model.familiar)[:, None]
        repeats: Array = np.column_stack([np.zeros(len(features)), own, fan_in]).clip(0)
        return repeats
