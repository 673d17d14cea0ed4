"""Dealing more rows than fit in memory into buckets, which can then be taken one at a time."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from idsctl.arrays import Array, run_starts
from idsctl.artifacts.spool import Kept, Spool

MOST_BUCKETS = 1 << 16

Dealt = list[tuple[int, Array]]
"""Buckets' numbers, each with some rows as bytes."""


def deal(rows: pa.RecordBatch, numbers: Array) -> Dealt:
    """Split rows by their buckets' numbers, keeping their order. Any thread may do this."""
    order = np.argsort(numbers.astype(np.uint16), kind="stable")
    rows, numbers = rows.take(order), numbers[order]
    starts = run_starts(numbers)
    return [
        (numbers[first], np.frombuffer(rows[first:end].serialize(), np.uint8))
        for first, end in zip(starts, np.append(starts, len(rows))[1:], strict=True)
    ]


class Buckets:
    def __init__(self, schema: pa.Schema, spool: Spool) -> None:
        self._schema = schema
        self._spool = spool
        self._pieces: dict[int, list[Kept[Array]]] = {}

    def add(self, dealt: Dealt) -> None:
        for number, piece in dealt:
            self._pieces.setdefault(number, []).append(self._spool.keep(piece))

    def emptied(self) -> Iterator[list[pa.RecordBatch]]:
        """Yield each bucket's pieces, in the order of the buckets' numbers."""
        for number in sorted(self._pieces):
            pieces = (pa.py_buffer(each.get()) for each in self._pieces.pop(number))
            yield [pa.ipc.read_record_batch(piece, self._schema) for piece in pieces]
