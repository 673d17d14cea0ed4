"""Scoring boosted trees with leaf bitmasks, in the manner of QuickScorer.

Every split is applied to a block of rows at once. That is more comparisons than walking each
tree, but they have no branches and compile to vector instructions.
"""

from collections.abc import Callable

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import inline, kernel, trailing_zeros
from idsctl.models.predictors import MAX_LEAVES, Forest, Trees

_BLOCK_ROWS = 256
_LAST_LEAF = 1 << MAX_LEAVES - 1


class TreesScorer:
    """The `Scorer` of a `trees` model."""

    def __init__(self, trees: Trees, features: int, classes: int) -> None:
        self._detector = ForestRuntime(trees.detector, features)
        self._multiclass_head = ForestRuntime(trees.namer, features) if trees.namer else None
        self._explain = attribution_function(trees.explainer, features)
        self._classes, self._attack_classes = classes, np.array(trees.attack_classes)
        head_outputs = trees.namer.outputs if trees.namer else 1
        are_attacks = {*trees.attack_classes} <= {*range(1, classes)}
        if head_outputs != len(trees.attack_classes) or not are_attacks:
            raise ValueError("the trees do not fit the classes")

    def predict(self, features: Array, threshold: float) -> tuple[Array, Array]:
        """Return each row's attack score, and its class if that meets the threshold."""
        log_odds = self._detector(features.T)[0].astype(np.float64)
        scores = (0.5 + 0.5 * np.tanh(log_odds / 2)).astype(np.float32)  # The logistic function.
        alerts = np.flatnonzero(scores >= threshold)
        head = self._multiclass_head
        chosen = head(features.T.take(alerts, axis=1)).argmax(axis=0) if head else 0
        classes = np.zeros(len(scores), int)
        classes[alerts] = self._attack_classes[chosen]
        return scores, classes

    def attack_probabilities(self, features: Array) -> Array:
        """Return the multiclass head's probabilities, and 0 for classes that it never saw."""
        head, probabilities = self._multiclass_head, np.zeros((len(features), self._classes))
        probabilities[:, self._attack_classes] = softmax(head(features.T).T) if head else 1
        return probabilities[:, 1:]

    def attributions(self, features: Array) -> Array:
        """Return each feature's part in the log-odds, of shape (features, rows)."""
        return self._explain(features)


def softmax(logits: Array) -> Array:
    """Turn each row of logits into probabilities."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    probabilities: Array = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def attribution_function(explainer: Forest, features: int) -> Callable[[Array], Array]:
    """Return the function from rows to attributions that an explainer forest stands for."""
    if explainer.outputs != features:
        raise ValueError("the reasons do not fit the features")
    margins = ForestRuntime(explainer, features)
    return lambda rows: margins(rows.T)


class ForestRuntime:
    """Computes a stored forest's margins: the sum of its leaves for each output."""

    def __init__(self, forest: Forest, features: int) -> None:
        def per_tree(stored: bytes, kind: str) -> Array:
            return np.frombuffer(stored, kind).reshape(-1, MAX_LEAVES)

        self._outputs = forest.outputs
        columns = per_tree(forest.columns, "<i4")
        self._trees = (
            columns,
            per_tree(forest.thresholds, "<f4"),
            per_tree(forest.ruled_out, "<u4"),
            per_tree(forest.leaves, "<f4"),
        )
        self._targets = per_tree(forest.targets, "<i4")
        # The kernel checks no bounds, so a file must not be able to steer it outside its arrays.
        same_length = all(len(array) == len(columns) for array in self._trees)
        in_range = ((columns >= 0) & (columns < features)).all()
        targets_fit = (
            len(self._targets) == len(columns)
            and ((self._targets >= 0) & (self._targets < forest.outputs)).all()
        )
        outputs_fit = targets_fit if forest.targets else 0 < forest.outputs <= len(columns)
        if not (same_length and in_range and outputs_fit):
            raise ValueError("the trees do not fit the features")

    def __call__(self, by_feature: Array) -> Array:
        """From shape (features, rows) to (outputs, rows)."""
        margins = np.zeros((self._outputs, by_feature.shape[1]), np.float32)
        _add_leaves(np.ascontiguousarray(by_feature), *self._trees, self._targets, margins)
        return margins


@kernel
def _add_leaves(
    by_feature: Array,
    columns: Array,
    thresholds: Array,
    ruled_out: Array,
    leaves: Array,
    targets: Array,
    margins: Array,
) -> None:
    block = np.zeros((len(by_feature), _BLOCK_ROWS), np.float32)
    sums = np.empty((len(margins), _BLOCK_ROWS), np.float32)
    reached = np.empty(_BLOCK_ROWS, np.uint32)
    for first in range(0, margins.shape[1], _BLOCK_ROWS):
        rows = min(_BLOCK_ROWS, margins.shape[1] - first)
        for column in range(len(block)):
            values = by_feature[column, first : first + rows]
            for row in range(rows):
                block[column, row] = values[row]
        sums[:] = 0
        for tree in range(len(columns)):
            _find_leaves(block, columns[tree], thresholds[tree], ruled_out[tree], reached)
            if len(targets):
                for row in range(rows):
                    leaf = reached[row]
                    sums[np.uint32(targets[tree, leaf]), row] += leaves[tree, leaf]
            else:
                output = tree % len(sums)
                for row in range(_BLOCK_ROWS):
                    sums[output, row] += leaves[tree, reached[row]]
        for output in range(len(sums)):
            for row in range(rows):
                margins[output, first + row] = sums[output, row]


@inline
def _find_leaves(
    block: Array, columns: Array, thresholds: Array, ruled_out: Array, reached: Array
) -> None:
    """Until the last loop, `reached` has a bit for each leaf that is ruled out. Taking four splits
    at once saves most reads and writes of it."""
    for row in range(_BLOCK_ROWS):
        reached[row] = 0
    for at in range(0, MAX_LEAVES, 4):
        if not ruled_out[at]:
            break
        a = columns[at], thresholds[at], ruled_out[at]
        b = columns[at + 1], thresholds[at + 1], ruled_out[at + 1]
        c = columns[at + 2], thresholds[at + 2], ruled_out[at + 2]
        d = columns[at + 3], thresholds[at + 3], ruled_out[at + 3]
        for row in range(_BLOCK_ROWS):
            first_two = _ruled_out(block, row, a) | _ruled_out(block, row, b)
            reached[row] |= first_two | _ruled_out(block, row, c) | _ruled_out(block, row, d)
    for row in range(_BLOCK_ROWS):
        reached[row] = trailing_zeros(np.uint32(~reached[row] | _LAST_LEAF))


@inline
def _ruled_out(block: Array, row: int, split: tuple[int, float, np.uint32]) -> np.uint32:
    column, threshold, left = split
    return left if block[column, row] > threshold else np.uint32(0)
