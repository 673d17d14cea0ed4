"""Splitting rows for honest evaluation, class by class.

Identical rows are kept together. Flows with host context or actions are split by time instead,
since each describes its neighbours.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from idsctl.arrays import Array
from idsctl.errors import TrainingError
from idsctl.flows.columns import allows_context, has_actions, has_context
from idsctl.flows.examples import Examples
from idsctl.flows.shelf import Shelf
from idsctl.flows.timing import end_times

_COMMON_SHARE = 0.01
_STRETCH = 200
"""Flows. Actions reach back only a few, so short periods are enough to keep neighbours together."""


@dataclass(frozen=True)
class Groups:
    """Rows gathered into groups of identical ones. It is the groups that are split."""

    of_row: Array
    classes: Array
    """Each group's class: that of its first row."""

    @classmethod
    def of(cls, flows: Shelf, features: list[str], classes: Array) -> Self:
        hashes = [pl.DataFrame(each).hash_rows().to_numpy() for each in flows.batches(features)]
        of_row = pa.array(np.concatenate(hashes)).dictionary_encode().indices.to_numpy()
        return cls(of_row, classes[np.unique(of_row, return_index=True)[1]])

    def __len__(self) -> int:
        return len(self.classes)

    def held_out(self, share: float, random: np.random.Generator) -> Array:
        held: Array = (self._deal(random) <= share) & ~self._is_common()
        return held

    def two_samples(self, share: float, random: np.random.Generator) -> tuple[Array, Array]:
        """Mark rows to learn from and rows to validate on, `share` of all for each."""
        # Dealt from the top, where every class has a row, however rare it is. A common row goes
        # to both samples, since the features must serve it above all.
        anywhere = random.random(len(self.of_row))
        places = np.where(self._is_common(), anywhere, 1 - self._deal(random))
        return places < share, (places >= share) & (places < 2 * share)

    def _is_common(self) -> Array:
        """Mark the rows of any group that is a sizeable part of its class, as a flood's rows are.

        Such a group can go neither to both sides of a split nor, unlearned, to the far side.
        """
        sizes = np.bincount(self.of_row)
        class_sizes = np.bincount(self.classes, sizes)[self.classes]
        common: Array = (sizes > np.maximum(1, _COMMON_SHARE * class_sizes))[self.of_row]
        return common

    def _deal(self, random: np.random.Generator) -> Array:
        """Give each row a place between 0 and 1, spread evenly over every class.

        The rows below 0.1 are then a stratified tenth. No class is wholly below any place short
        of 1, so holding rows out never takes a rare class away.
        """
        return _places(self.classes, random.permutation(len(self)))[self.of_row]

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


@dataclass(frozen=True)
class Periods:
    places: Array
    """Each flow's place in time among those of its input and class: 1 is the earliest."""

    @classmethod
    def of(cls, examples: Examples, stretch: int | None = None) -> Self:
        """It goes by the labels even for a binary model, which would else never learn the last
        attack. Given `stretch`, each run of that many flows has places of its own."""
        ends = end_times(examples.flows.select(["start", "duration"]))
        latest_first = np.argsort(ends, kind="stable")[::-1]
        strata = _crossed(examples.inputs, examples.classes()[1])
        if stretch:
            earlier = np.rint((1 - _places(strata, latest_first)) * np.bincount(strata)[strata])
            strata = _crossed(strata, earlier // stretch)
        return cls(_places(strata, latest_first))

    def held_out(self, share: float, random: np.random.Generator) -> Array:
        return self.places <= share

    def two_samples(self, share: float, random: np.random.Generator) -> tuple[Array, Array]:
        is_drawn = random.random(len(self.places)) < 2 * share
        return is_drawn & (self.places > 0.5), is_drawn & (self.places <= 0.5)

    def folds(self, count: int, seed: int) -> Array:
        folds: Array = np.floor((1 - self.places) * count + 1e-9).astype(int)
        if len(np.unique(folds)) < count:
            raise TrainingError(f"too few flows of any one input and class for {count} folds")
        return folds


def splitting(examples: Examples, classes: Array) -> Groups | Periods:
    schema = examples.flows.schema
    if allows_context(schema) and has_context(examples.features):
        return Periods.of(examples)
    if allows_context(schema) and has_actions(schema):
        return Periods.of(examples, _STRETCH)
    return Groups.of(examples.flows, examples.features, classes)


def possible_splittings(examples: Examples) -> list[Groups | Periods]:
    """Each way that `splitting` may split these flows by label, since a model can add actions."""
    own = splitting(examples, examples.classes()[1])
    if isinstance(own, Groups) and allows_context(examples.flows.schema):
        return [own, Periods.of(examples, _STRETCH)]
    return [own]


def _crossed(one: Array, other: Array) -> Array:
    """Number the pairs that occur."""
    return np.unique(one.astype(int) * (other.max() + 1) + other, return_inverse=True)[1]


def _places(strata: Array, order: Array) -> Array:
    """Number each stratum's members in that order, as shares of its size from above 0 up to 1."""
    by_stratum = order[np.argsort(strata[order], kind="stable")]
    sizes = np.bincount(strata)
    before, own = np.cumsum(sizes) - sizes, strata[by_stratum]
    places = np.empty(len(strata))
    places[by_stratum] = (np.arange(len(strata)) - before[own] + 1) / sizes[own]
    return places
