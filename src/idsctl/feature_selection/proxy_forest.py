"""The learner inside the fitness: decision trees on binned features, kept only as predictions.

The test rows are carried down beside the training rows while a tree grows, so the tree itself is
never stored.
"""

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import inline, kernel

BINS = 256
_DEEPEST = 30


@kernel
def predict(
    bins: Array, is_attack: Array, grown_on: int, columns: Array, trees: int, tries: int
) -> Array:
    """Grow trees on the first `grown_on` rows, and return the others' chance of being attacks.

    `bins` is uint8 of shape (features, rows). Each split is the best of `tries` features drawn
    from `columns`. The draws are the same on every call, so a set of features has one fitness.
    """
    np.random.seed(0)
    rows = np.arange(len(is_attack), dtype=np.uint32)
    columns, tally = columns.copy(), np.zeros((BINS, 2), np.uint32)
    chances = np.zeros(len(rows))
    for _ in range(trees):
        nodes = [(0, grown_on, grown_on, len(rows), 0)]
        while nodes:
            first, last, first_test, last_test, depth = nodes.pop()
            training, tests = rows[first:last], rows[first_test:last_test]
            attacks = _attacks(is_attack, training)
            column, limit = -1, 0
            if 0 < attacks < len(training) and len(tests) and depth < _DEEPEST:
                column, limit = _choose(bins, is_attack, training, attacks, columns, tries, tally)
            if column < 0:
                for row in tests:
                    chances[row] += attacks / len(training) / trees
            else:
                middle = first + _partition(training, bins[column], limit)
                middle_test = first_test + _partition(tests, bins[column], limit)
                nodes.append((first, middle, first_test, middle_test, depth + 1))
                nodes.append((middle, last, middle_test, last_test, depth + 1))
    return chances[grown_on:]


@inline
def _choose(
    bins: Array,
    is_attack: Array,
    rows: Array,
    attacks: int,
    columns: Array,
    tries: int,
    tally: Array,
) -> tuple[int, int]:
    """Return a column and a limit to split at, or -1 if the rows are alike in every column."""
    best, best_column, best_limit = 0.0, -1, 0
    for drawn in range(len(columns)):
        pick = np.random.randint(drawn, len(columns))
        columns[drawn], columns[pick] = columns[pick], columns[drawn]
        purity, limit = _best_split(bins[columns[drawn]], is_attack, rows, attacks, tally)
        if purity > best:
            best, best_column, best_limit = purity, columns[drawn], limit
        tries -= purity > 0  # A constant column is no try.
        if not tries:
            break
    return best_column, best_limit


@inline
def _attacks(is_attack: Array, rows: Array) -> int:
    attacks = 0
    for index in range(len(rows)):
        attacks += is_attack[rows[index]]
    return attacks


@inline
def _best_split(
    bins: Array, is_attack: Array, rows: Array, attacks: int, tally: Array
) -> tuple[float, int]:
    """Return the best Gini purity and the last bin on its left. `tally` is left all 0, as found."""
    lowest, highest = BINS, 0
    for index in range(len(rows)):
        row = rows[index]
        tally[bins[row], is_attack[row]] += 1
        lowest, highest = min(lowest, bins[row]), max(highest, bins[row])

    best, best_limit = 0.0, 0
    left = left_attacks = previous = 0
    for current in range(lowest, highest + 1):
        here = int(tally[current, 0] + tally[current, 1])
        if not here:
            continue
        if left:
            purity = _purity(left, left_attacks) + _purity(len(rows) - left, attacks - left_attacks)
            if purity > best:
                best, best_limit = purity, (previous + current - 1) // 2
        left, left_attacks, previous = left + here, left_attacks + tally[current, 1], current
        tally[current, 0] = tally[current, 1] = 0
    return best, best_limit


@inline
def _purity(rows: int, attacks: int) -> float:
    return (attacks**2 + (rows - attacks) ** 2) / rows


@inline
def _partition(rows: Array, bins: Array, limit: int) -> int:
    """Move the rows at or below the limit to the front, without a branch, and count them."""
    left = 0
    for index in range(len(rows)):
        row = rows[index]
        rows[index], rows[left] = rows[left], row
        left += bins[row] <= limit
    return left
