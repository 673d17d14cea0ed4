"""The learner inside the fitness: decision trees on binned features, kept only as predictions.

The test rows are carried down beside the training rows while a tree grows, so the tree itself is
never stored.
"""

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import inline, kernel

BINS = 256
_MAX_DEPTH = 30


@kernel
def fit_predict(
    bins: Array, is_attack: Array, training_rows: int, columns: Array, trees: int, max_features: int
) -> Array:
    """Grow trees on the first `training_rows` rows, and return the others' attack probability.

    `bins` is uint8 of shape (features, rows). Each split is the best of `max_features` drawn
    from `columns`. The draws are the same on every call, so a set of features has one fitness.
    """
    np.random.seed(0)
    rows = np.arange(len(is_attack), dtype=np.uint32)
    columns, histogram = columns.copy(), np.zeros((BINS, 2), np.uint32)
    probabilities = np.zeros(len(rows))
    for _ in range(trees):
        nodes = [(0, training_rows, training_rows, len(rows), 0)]
        while nodes:
            first, last, first_test, last_test, depth = nodes.pop()
            training, tests = rows[first:last], rows[first_test:last_test]
            attacks = _count_attacks(is_attack, training)
            column, threshold = -1, 0
            if 0 < attacks < len(training) and len(tests) and depth < _MAX_DEPTH:
                column, threshold = _choose_split(
                    bins, is_attack, training, attacks, columns, max_features, histogram
                )
            if column < 0:
                for row in tests:
                    probabilities[row] += attacks / len(training) / trees
            else:
                middle = first + _partition(training, bins[column], threshold)
                middle_test = first_test + _partition(tests, bins[column], threshold)
                nodes.append((first, middle, first_test, middle_test, depth + 1))
                nodes.append((middle, last, middle_test, last_test, depth + 1))
    return probabilities[training_rows:]


@inline
def _choose_split(
    bins: Array,
    is_attack: Array,
    rows: Array,
    attacks: int,
    columns: Array,
    max_features: int,
    histogram: Array,
) -> tuple[int, int]:
    """Return a column and a threshold to split at, or -1 if the rows are alike in every column."""
    best, best_column, best_threshold = 0.0, -1, 0
    for drawn in range(len(columns)):
        pick = np.random.randint(drawn, len(columns))
        columns[drawn], columns[pick] = columns[pick], columns[drawn]
        purity, threshold = _best_split(bins[columns[drawn]], is_attack, rows, attacks, histogram)
        if purity > best:
            best, best_column, best_threshold = purity, columns[drawn], threshold
        max_features -= purity > 0  # A constant column does not count.
        if not max_features:
            break
    return best_column, best_threshold


@inline
def _count_attacks(is_attack: Array, rows: Array) -> int:
    attacks = 0
    for index in range(len(rows)):
        attacks += is_attack[rows[index]]
    return attacks


@inline
def _best_split(
    bins: Array, is_attack: Array, rows: Array, attacks: int, histogram: Array
) -> tuple[float, int]:
    """Return the best Gini purity and the last bin on its left. `histogram` is left all 0."""
    lowest, highest = BINS, 0
    for index in range(len(rows)):
        row = rows[index]
        histogram[bins[row], is_attack[row]] += 1
        lowest, highest = min(lowest, bins[row]), max(highest, bins[row])

    best, best_threshold = 0.0, 0
    left = left_attacks = previous = 0
    for current in range(lowest, highest + 1):
        here = int(histogram[current, 0] + histogram[current, 1])
        if not here:
            continue
        if left:
            purity = _purity(left, left_attacks) + _purity(len(rows) - left, attacks - left_attacks)
            if purity > best:
                best, best_threshold = purity, (previous + current - 1) // 2
        left, left_attacks, previous = left + here, left_attacks + histogram[current, 1], current
        histogram[current, 0] = histogram[current, 1] = 0
    return best, best_threshold


@inline
def _purity(rows: int, attacks: int) -> float:
    return (attacks**2 + (rows - attacks) ** 2) / rows


@inline
def _partition(rows: Array, bins: Array, threshold: int) -> int:
    """Move the rows at or below the threshold to the front, without a branch, and count them."""
    left = 0
    for index in range(len(rows)):
        row = rows[index]
        rows[index], rows[left] = rows[left], row
        left += bins[row] <= threshold
    return left
