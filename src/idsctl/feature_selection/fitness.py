"""The fitness of a set of features: equation 2 of the cooperative-detection paper.

The paper counts one tree's errors on a small sample. A search learns the noise in that count and
drops features that a real model needs. The default trial is steadier: a small forest on more rows,
charged for its squared error, and up to half of the features size does little but break ties.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.errors import TrainingError
from idsctl.evaluation.splits import make_splitter
from idsctl.feature_selection.proxy_forest import BINS, predict
from idsctl.feature_selection.registry import SearchSettings
from idsctl.features.dataset import Dataset
from idsctl.features.encoding import Encoding, quantile_knots
from idsctl.parallel.threads import ordered_map

MOST_SAMPLED_ROWS = 15_000
"""In each of the two samples, so that a search takes no longer on a larger table."""
_WORST = 1.0


@dataclass(frozen=True)
class _Trial:
    error_weight: float
    sample: float
    """The share of the rows that trees are grown on, and the share they are validated on."""
    trees: int
    tries: int
    counts_errors: bool
    surcharge: float = 0
    """On the share of features beyond one half."""


class Fitness:
    """Scores masks by how well they tell attacks from benign flows, and by their size."""

    def __init__(
        self, dataset: Dataset, settings: SearchSettings, random: np.random.Generator
    ) -> None:
        if settings.error_weight is None:
            self._trial = _Trial(
                0.9999, sample=0.5, trees=6, tries=6, counts_errors=False, surcharge=0.01
            )
        else:
            every = len(dataset.features)
            self._trial = _Trial(settings.error_weight, 0.1, 1, every, counts_errors=True)

        _, classes = dataset.classes()
        share = min(self._trial.sample, MOST_SAMPLED_ROWS / len(classes))
        samples = make_splitter(dataset, classes).two_samples(share, random)
        grown_on, tested_on = map(np.flatnonzero, samples)
        if len(np.unique(classes[tested_on] > 0)) < 2:
            raise TrainingError(
                f"{dataset.name}: too few distinct benign flows or attacks to compare features on"
            )

        rows = np.concatenate([grown_on, tested_on])
        flows = [dataset.flows.filter(each).select(dataset.features) for each in samples]
        matrix = Encoding.fit(flows[0], dataset.features).matrix(pa.concat_tables(flows))
        self._bins = np.array([_binned(column, len(grown_on)) for column in matrix.T], np.uint8)
        self._is_attack = (classes[rows] > 0).astype(np.uint8)
        self._grown_on = len(grown_on)
        self._jobs = settings.jobs
        self._known: dict[bytes, float] = {}

    @property
    def evaluations(self) -> int:
        """The distinct masks scored so far."""
        return len(self._known)

    def __call__(self, masks: Array) -> Array:
        """Lower is better. Searches revisit masks all the time, so each is scored only once."""
        keys = [mask.tobytes() for mask in masks]
        new = {key: mask for key, mask in zip(keys, masks, strict=True) if key not in self._known}
        scores = ordered_map(self._score, new.values(), self._jobs)
        self._known.update(zip(new, scores, strict=True))
        return np.array([self._known[key] for key in keys])

    def error_rate(self, mask: Array) -> float:
        return float(np.mean(self._misses(mask) >= 0.5))

    def _score(self, mask: Array) -> float:
        if not mask.any():
            return _WORST
        trial = self._trial
        error = self.error_rate(mask) if trial.counts_errors else np.mean(self._misses(mask) ** 2)
        size = (1 - trial.error_weight) * mask.mean() + trial.surcharge * max(0, mask.mean() - 0.5)
        return float(trial.error_weight * error + size)

    def _misses(self, mask: Array) -> Array:
        """How far each tested row's predicted chance is from the truth."""
        data, trial = (self._bins, self._is_attack, self._grown_on), self._trial
        chances = predict(*data, np.flatnonzero(mask), trial.trees, trial.tries)
        misses: Array = np.abs(chances - self._is_attack[self._grown_on :])
        return misses


def _binned(values: Array, fitted_on: int) -> Array:
    points, _ = quantile_knots(values[:fitted_on], BINS - 1)
    return np.searchsorted(points, values, side="right")
