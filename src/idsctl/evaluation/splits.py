"""Splitting rows for honest evaluation: stratified by class, with identical rows kept together."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from idsctl.arrays import Array
from idsctl.errors import TrainingError

_COMMON_SHARE = 0.01


@dataclass(frozen=True)
class Groups:
    """Rows gathered into groups of identical ones. It is the groups that are split."""

    of_row: Array
    classes: Array
    """Each group's class: that of its first row."""

    @classmethod
    def of(cls, features: pa.Table, classes: Array) -> Self:
        fingerprints = pd.util.hash_pandas_object(features.to_pandas(), index=False)
        of_row, _ = pd.factorize(fingerprints)
        return cls(of_row, classes[np.unique(of_row, return_index=True)[1]])

    def __len__(self) -> int:
        return len(self.classes)

    def is_common(self) -> Array:
        """Mark the rows of any group that is a sizeable part of its class, as a flood's rows are.

        Such a group can go neither to both sides of a split nor, unlearned, to the far side.
        """
        sizes = np.bincount(self.of_row)
        class_sizes = np.bincount(self.classes, sizes)[self.classes]
        common: Array = (sizes > np.maximum(1, _COMMON_SHARE * class_sizes))[self.of_row]
        return common

    def deal(self, random: np.random.Generator) -> Array:
        """Give each row a place between 0 and 1, spread evenly over every class.

        The rows below 0.1 are then a stratified tenth. No class is wholly below any place short
        of 1, so holding rows out never takes a rare class away.
        """
        shuffled = random.permutation(len(self))
        by_class = shuffled[np.argsort(self.classes[shuffled], kind="stable")]
        sizes = np.bincount(self.classes)
        before, classes = np.cumsum(sizes) - sizes, self.classes[by_class]
        places = np.empty(len(self))
        places[by_class] = (np.arange(len(self)) - before[classes] + 1) / sizes[classes]
        return places[self.of_row]

    def folds(self, count: int, seed: int) -> Array:
        """Return each row's fold."""
        from sklearn.model_selection import StratifiedKFold

        if np.bincount(self.classes).max() < count:
            raise TrainingError(f"too few distinct flows ({len(self)}) for {count} folds")
        folds = np.empty(len(self), int)
        with warnings.catch_warnings(action="ignore"):  # A rare class need not be in every fold.
            splitter = StratifiedKFold(count, shuffle=True, random_state=seed)
            for fold, (_, tested) in enumerate(splitter.split(self.classes, self.classes)):
                folds[tested] = fold
        return folds[self.of_row]
