"""Converting XGBoost's trees to the arrays that are stored."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from idsctl._internal.arrays import Array
from idsctl.models.predictors import MAX_LEAVES, Forest

_EXPLAINING_TREES = 96
_SPLIT = np.dtype([("column", "<i4"), ("limit", "<f4"), ("ruled_out", "<u4")])


@dataclass(frozen=True)
class Node:
    """A node of a tree. A leaf's `value` is its output; at a split, rows from `value` up go
    right."""

    value: float
    column: int = 0
    sides: tuple["Node", ...] = ()

    def leaves(self) -> list[float]:
        """Return the outputs of the leaves, from left to right."""
        return [leaf for side in self.sides for leaf in side.leaves()] or [self.value]

    def splits(self, first_leaf: int = 0) -> Iterator[tuple[int, float, int]]:
        """Yield each split's column, its value, and a bitmask of the leaves on its left."""
        if self.sides:
            left, right = self.sides
            middle = first_leaf + len(left.leaves())
            yield self.column, self.value, (1 << middle) - (1 << first_leaf)
            yield from left.splits(first_leaf)
            yield from right.splits(middle)

    def output(self, row: Array) -> float:
        """Return the output of the leaf that a row reaches."""
        return (
            self.sides[int(row[self.column] >= self.value)].output(row)
            if self.sides
            else self.value
        )

    def attributions(
        self, reference: Array, largest: tuple[float, int] = (0, 0)
    ) -> list[tuple[float, int]]:
        """Return a gain and a column for each leaf: those of the turn away from the reference row's
        path that added most to the output."""
        if not self.sides:
            return [largest]
        turns = ((side.output(reference) - self.output(reference), side) for side in self.sides)
        return [
            attribution
            for gain, side in turns
            for attribution in side.attributions(
                reference, (gain, self.column) if gain > largest[0] else largest
            )
        ]


def parse_trees(booster: xgboost.Booster, columns: list[int]) -> list[Node]:
    """Read a booster's trees. `columns` gives each of its features' position among the model's."""

    def node(tree: dict[str, Any], at: int) -> Node:
        sides = [tree[f"{side}_children"][at] for side in ("left", "right")]
        below = tuple(node(tree, side) for side in sides if side >= 0)
        value = float(np.float32(tree["split_conditions"][at]))
        return Node(value, columns[tree["split_indices"][at]] if below else 0, below)

    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    return [node(tree, 0) for tree in trees]


def to_forest(trees: list[Node], outputs: int = 1) -> Forest:
    """Pack trees into their stored form."""
    return Forest(
        outputs, *_splits(trees), _padded([tree.leaves() for tree in trees], "<f4").tobytes()
    )


def to_explainer(trees: list[Node], reference: Array) -> Forest:
    """Build a forest with an output for each feature: what its departure from `reference` added."""
    attributions = _padded(
        [tree.attributions(reference) for tree in trees], [("gain", "<f4"), ("column", "<i4")]
    )
    kept = np.sort(np.argsort(-attributions["gain"].max(axis=1), kind="stable")[:_EXPLAINING_TREES])
    gains, columns = (attributions[field][kept].tobytes() for field in ("gain", "column"))
    return Forest(len(reference), *_splits([trees[index] for index in kept]), gains, columns)


def _splits(trees: list[Node]) -> tuple[bytes, bytes, bytes]:
    splits = _padded([[*tree.splits()] for tree in trees], _SPLIT)
    # A stored forest goes right above its threshold.
    thresholds = np.nextafter(splits["limit"], np.float32(-np.inf))
    return splits["column"].tobytes(), thresholds.tobytes(), splits["ruled_out"].tobytes()


def _padded(per_tree: list[list[Any]], kind: Any) -> Array:
    table = np.zeros((len(per_tree), MAX_LEAVES), kind)
    for row, entries in zip(table, per_tree, strict=True):
        row[: len(entries)] = entries
    return table
