"""The fitness of a set of features: equation 2 of the cooperative-detection paper.

The paper counts one tree's errors on a small sample. A search learns the noise in that count and
drops features that a real model needs. The default is steadier: a small forest on more rows,
charged for its squared error, and up to half of the features size does little but break ties.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.errors import TrainingError
from idsctl.evaluation.splits import make_splitter
from idsctl.feature_selection.proxy_forest import BINS, fit_predict
from idsctl.feature_selection.registry import SearchSettings
from idsctl.features.dataset import Dataset
from idsctl.features.encoding import Encoding, quantile_knots
from idsctl.parallel.threads import ordered_map

MAX_SAMPLED_ROWS = 15_000
"""The limit for each of the two samples, so that a search takes no longer on a larger table."""
_WORST = 1.0


@dataclass(frozen=True)
class _Objective:
    error_weight: float
    sample: float
    """The share of the rows that trees are grown on, and the share they are validated on."""
    trees: int
    max_features: int
    counts_errors: bool
    size_penalty: float = 0
    """The extra weight on the share of features beyond one half."""


class Fitness:
    """Scores masks by how well they tell attacks from benign flows, and by their size."""

    def __init__(
        self, dataset: Dataset, settings: SearchSettings, random: np.random.Generator
    ) -> None:
        if settings.error_weight is None:
            self._objective = _Objective(
                0.9999, sample=0.5, trees=6, max_features=6, counts_errors=False, size_penalty=0.01
            )
        else:
            all_features = len(dataset.features)
            self._objective = _Objective(
                settings.error_weight, 0.1, 1, all_features, counts_errors=True
            )

        _, classes = dataset.classes()
        share = min(self._objective.sample, MAX_SAMPLED_ROWS / len(classes))
        samples = make_splitter(dataset, classes).two_samples(share, random)
        training_rows, test_rows = map(np.flatnonzero, samples)
        if len(np.unique(classes[test_rows] > 0)) < 2:
            raise TrainingError(
                f"{dataset.name}: too few distinct benign flows or attacks to compare features on"
            )

        rows = np.concatenate([training_rows, test_rows])
        flows = [dataset.flows.filter(each).select(dataset.features) for each in samples]
        matrix = Encoding.fit(flows[0], dataset.features).matrix(pa.concat_tables(flows))
        self._bins = np.array(
            [_binned(column, len(training_rows)) for column in matrix.T], np.uint8
        )
        self._is_attack = (classes[rows] > 0).astype(np.uint8)
        self._training_rows = len(training_rows)
        self._jobs = settings.jobs
        self._cache: dict[bytes, float] = {}

    @property
    def evaluations(self) -> int:
        """The number of distinct masks scored so far."""
        return len(self._cache)

    def __call__(self, masks: Array) -> Array:
        """Return each mask's fitness; lower is better. Searches revisit masks, so it is cached."""
        keys = [mask.tobytes() for mask in masks]
        new = {key: mask for key, mask in zip(keys, masks, strict=True) if key not in self._cache}
        scores = ordered_map(self._score, new.values(), self._jobs)
        self._cache.update(zip(new, scores, strict=True))
        return np.array([self._cache[key] for key in keys])

    def error_rate(self, mask: Array) -> float:
        """Return the share of the test rows that the proxy forest gets wrong with these
        features."""
        return float(np.mean(self._residuals(mask) >= 0.5))

    def _score(self, mask: Array) -> float:
        if not mask.any():
            return _WORST
        objective = self._objective
        error = (
            self.error_rate(mask)
            if objective.counts_errors
            else np.mean(self._residuals(mask) ** 2)
        )
        size = (1 - objective.error_weight) * mask.mean() + objective.size_penalty * max(
            0, mask.mean() - 0.5
        )
        return float(objective.error_weight * error + size)

    def _residuals(self, mask: Array) -> Array:
        """Return how far each test row's predicted probability is from the truth."""
        data, objective = (self._bins, self._is_attack, self._training_rows), self._objective
        probabilities = fit_predict(
            *data, np.flatnonzero(mask), objective.trees, objective.max_features
        )
        residuals: Array = np.abs(probabilities - self._is_attack[self._training_rows :])
        return residuals


def _binned(values: Array, fitted_on: int) -> Array:
    points, _ = quantile_knots(values[:fitted_on], BINS - 1)
    return np.searchsorted(points, values, side="right")
