"""Which verdicts rest on scores that a model itself has warned of."""

from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa

from idsctl.arrays import Array, distinct, marks_of
from idsctl.artifacts.warnings import ResultWarning
from idsctl.flows.timing import MICROSECONDS

_BITS = 63
"""Voters beyond these share bits, which can only withhold more."""
_MARGIN = 5
"""Seconds, since a verdict may have the times of another sensor than the one that warned."""


class Accusers:
    """Who convicted each flow is kept as a bit mask, since a stream's warnings come last."""

    def __init__(self) -> None:
        self._bits: dict[str, int] = {}

    def columns(self, verdicts: pa.RecordBatch) -> list[pl.Series]:
        """`accusers`, and the `margin`: how many of them could go and still leave a majority."""
        ballots = verdicts["ballots"].flatten()
        names, cast_by = distinct(ballots.field("controller"))
        bits = np.array([*map(self._bit, names)], np.int64)[cast_by] * marks_of(
            ballots.field("attack")
        )
        votes, accusers = (verdicts[name].to_numpy() for name in ("votes", "attack_votes"))
        masks = np.bitwise_or.reduceat(bits, np.cumsum(votes) - votes)
        margins = np.maximum(accusers - votes // 2 - 1, 0)
        return [pl.Series("accusers", masks), pl.Series("margin", margins)]

    def rest_on(self, warnings: Iterable[ResultWarning], flows: pl.DataFrame) -> pl.Series:
        """Whether each row would lack its majority without the voters that warned at its time."""
        periods: dict[int, list[tuple[float, float]]] = {}
        for scope in (warning.scope for warning in warnings if warning.scope):
            first = -np.inf if scope.first is None else scope.first / MICROSECONDS - _MARGIN
            last = np.inf if scope.last is None else scope.last / MICROSECONDS + _MARGIN
            for voter in scope.voters:
                periods.setdefault(self._bit(voter), []).append((first, last))
        starts, ends, accusers = (flows[name].to_numpy() for name in ("start", "end", "accusers"))
        doubtful = np.zeros(len(flows), int)
        for bit, own in periods.items():
            doubtful += (accusers & bit != 0) & _overlaps(starts, ends, own)
        return pl.Series(doubtful > flows["margin"].to_numpy())

    def _bit(self, voter: str) -> int:
        return self._bits.setdefault(voter, 1 << len(self._bits) % _BITS)


def _overlaps(starts: Array, ends: Array, periods: list[tuple[float, float]]) -> Array:
    firsts, lasts = np.array(sorted(periods)).T
    begun = np.searchsorted(firsts, ends, "right")
    overlaps: Array = (begun > 0) & (np.maximum.accumulate(lasts)[begun - 1] >= starts)
    return overlaps
