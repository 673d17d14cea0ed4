"""Splitting rows into training and validation sets, or folds, stratified by class.

Identical rows are kept together. Flows with host context or actions are split by time instead,
since each describes its neighbours. Feature selection reserves the validation set, so that training
can report on unseen rows.
"""

import warnings
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa
from msgspec import Meta
from xxhash import xxh3_128_hexdigest

from idsctl._internal.arrays import Array
from idsctl.errors import TrainingError
from idsctl.features.compressed_table import CompressedTable
from idsctl.features.dataset import Dataset
from idsctl.flows.columns import allows_context, has_actions, has_context
from idsctl.flows.time import end_times

VALIDATION_SHARE = 0.1
_COMMON_SHARE = 0.01
_BLOCK_FLOWS = 200
"""Flows. Actions reach back only a few, so short periods are enough to keep neighbours together."""


@dataclass(frozen=True)
class GroupSplit:
    """A random split of groups of identical rows, so that no duplicate lies on both sides."""

    of_row: Array
    """Each row's group."""
    classes: Array
    """Each group's class: that of its first row."""

    @classmethod
    def of(cls, flows: CompressedTable, features: list[str], classes: Array) -> Self:
        """Group the rows that are alike in every feature."""
        hashes = [pl.DataFrame(each).hash_rows().to_numpy() for each in flows.batches(features)]
        of_row = pa.array(np.concatenate(hashes)).dictionary_encode().indices.to_numpy()
        return cls(of_row, classes[np.unique(of_row, return_index=True)[1]])

    def __len__(self) -> int:
        return len(self.classes)

    def held_out(self, share: float, random: np.random.Generator) -> Array:
        """Mark about `share` of each class for validation."""
        held: Array = (self._shuffled_ranks(random) <= share) & ~self._is_common()
        return held

    def two_samples(self, share: float, random: np.random.Generator) -> tuple[Array, Array]:
        """Mark rows to learn from and rows to validate on, `share` of all for each."""
        # Drawn from the top, where every class has a row, however rare it is. A common row goes
        # to both samples, since the features must serve it above all.
        anywhere = random.random(len(self.of_row))
        ranks = np.where(self._is_common(), anywhere, 1 - self._shuffled_ranks(random))
        return ranks < share, (ranks >= share) & (ranks < 2 * share)

    def _is_common(self) -> Array:
        """Mark the rows of any group that is a sizeable part of its class, as a flood's rows are.

        Such a group can go neither to both sides of a split nor, unlearned, to the far side.
        """
        sizes = np.bincount(self.of_row)
        class_sizes = np.bincount(self.classes, sizes)[self.classes]
        common: Array = (sizes > np.maximum(1, _COMMON_SHARE * class_sizes))[self.of_row]
        return common

    def _shuffled_ranks(self, random: np.random.Generator) -> Array:
        """Give each row a rank between 0 and 1, spread evenly over every class.

        The rows below 0.1 are then a stratified tenth. No class is wholly below any rank short
        of 1, so holding rows out never takes a rare class away.
        """
        return _stratified_ranks(self.classes, random.permutation(len(self)))[self.of_row]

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
class TimeSplit:
    """A split by time, in which the latest flows of each input and class are held out."""

    ranks: Array
    """Each flow's rank in time within its input and class, as a share: 1 is the earliest."""

    @classmethod
    def of(cls, dataset: Dataset, block_flows: int | None = None) -> Self:
        """Rank the flows by their end. Given `block_flows`, each run of that many is ranked apart.

        It goes by the labels even for a binary model, which would else never learn the last attack.
        """
        ends = end_times(dataset.flows.select(["start", "duration"]))
        latest_first = np.argsort(ends, kind="stable")[::-1]
        strata = _crossed(dataset.inputs, dataset.classes()[1])
        if block_flows:
            earlier = np.rint(
                (1 - _stratified_ranks(strata, latest_first)) * np.bincount(strata)[strata]
            )
            strata = _crossed(strata, earlier // block_flows)
        return cls(_stratified_ranks(strata, latest_first))

    def held_out(self, share: float, random: np.random.Generator) -> Array:
        """Mark the latest `share` of each input and class for validation."""
        return self.ranks <= share

    def two_samples(self, share: float, random: np.random.Generator) -> tuple[Array, Array]:
        """Mark earlier rows to learn from and later rows to validate on, `share` of all for
        each."""
        is_drawn = random.random(len(self.ranks)) < 2 * share
        return is_drawn & (self.ranks > 0.5), is_drawn & (self.ranks <= 0.5)

    def folds(self, count: int, seed: int) -> Array:
        """Return each row's fold. A fold is one period of each input and class."""
        folds: Array = np.floor((1 - self.ranks) * count + 1e-9).astype(int)
        if len(np.unique(folds)) < count:
            raise TrainingError(f"too few flows of any one input and class for {count} folds")
        return folds


def make_splitter(dataset: Dataset, classes: Array) -> GroupSplit | TimeSplit:
    """Return a split by time if flows describe their neighbours, or else one by group."""
    schema = dataset.flows.schema
    if allows_context(schema) and has_context(dataset.features):
        return TimeSplit.of(dataset)
    if allows_context(schema) and has_actions(schema):
        return TimeSplit.of(dataset, _BLOCK_FLOWS)
    return GroupSplit.of(dataset.flows, dataset.features, classes)


def possible_splitters(dataset: Dataset) -> list[GroupSplit | TimeSplit]:
    """Return each split by label that `make_splitter` may make, since a model can add actions."""
    own = make_splitter(dataset, dataset.classes()[1])
    if isinstance(own, GroupSplit) and allows_context(dataset.flows.schema):
        return [own, TimeSplit.of(dataset, _BLOCK_FLOWS)]
    return [own]


def _crossed(one: Array, other: Array) -> Array:
    """Number the pairs that occur."""
    return np.unique(one.astype(int) * (other.max() + 1) + other, return_inverse=True)[1]


def _stratified_ranks(strata: Array, order: Array) -> Array:
    """Number each stratum's members in that order, as shares of its size from above 0 up to 1."""
    by_stratum = order[np.argsort(strata[order], kind="stable")]
    sizes = np.bincount(strata)
    before, own = np.cumsum(sizes) - sizes, strata[by_stratum]
    ranks = np.empty(len(strata))
    ranks[by_stratum] = (np.arange(len(strata)) - before[own] + 1) / sizes[own]
    return ranks


class ValidationSplit(NamedTuple):
    """A split and a seed, which together fix the validation rows."""

    split: GroupSplit | TimeSplit
    seed: int

    def held_out(self, share: float = VALIDATION_SHARE) -> Array:
        """Mark the validation rows. A larger share holds them and more."""
        return self.split.held_out(share, np.random.default_rng(self.seed))


@dataclass(frozen=True)
class Reservation:
    """The record of the validation rows that feature selection was not given.

    `select` does not store the rows, but their seed and a digest of their `flow_id`s. `train` draws
    them again, and relies on them only if the digests agree.
    """

    flows: int
    seed: Annotated[int, Meta(ge=0)]
    digests: list[str]
    """One for each validation set that a model may need."""

    @classmethod
    def of(cls, dataset: Dataset, seed: int) -> tuple[Self, Array]:
        """Return the record, and a mark for each reserved row."""
        sets = [ValidationSplit(each, seed).held_out() for each in possible_splitters(dataset)]
        reserved = np.any(sets, axis=0)
        return cls(int(reserved.sum()), seed, [_digest(dataset, each) for each in sets]), reserved

    def find(self, dataset: Dataset) -> ValidationSplit | None:
        """Return the split of these flows whose validation rows were all reserved, if any is."""
        found = ValidationSplit(make_splitter(dataset, dataset.classes()[1]), self.seed)
        return found if _digest(dataset, found.held_out()) in self.digests else None


def _digest(dataset: Dataset, rows: Array) -> str:
    ids = dataset.flows["flow_id"].to_numpy()[rows]
    return xxh3_128_hexdigest(np.sort(ids).astype("<i8").tobytes())
