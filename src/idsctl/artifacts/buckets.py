"""Dealing more rows than fit in memory into buckets, which can then be taken one at a time.

`deal` and `gather` do the heavy work, and any thread may call them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from idsctl.arrays import Array, run_lengths, run_starts
from idsctl.artifacts.spool import Kept, Spool

MOST_BUCKETS = 1 << 16
_CODEC = "lz4_raw"


class Piece(NamedTuple):
    """Some of a bucket's rows."""

    bucket: int
    size: int
    packed: Array


def deal(rows: pa.RecordBatch, buckets: Array) -> list[Piece]:
    """Split rows by the numbers of their buckets, keeping their order."""
    order = np.argsort(buckets.astype(np.uint16), kind="stable")
    rows, buckets, pieces = rows.take(order), buckets[order], []
    for first, count in zip(run_starts(buckets), run_lengths(buckets), strict=True):
        plain = rows.slice(first, count).serialize()
        packed = np.frombuffer(pa.compress(plain, _CODEC, asbytes=True), np.uint8)
        pieces.append(Piece(buckets[first], plain.size, packed))
    return pieces


def gather(pieces: list[Piece], schema: pa.Schema) -> pa.RecordBatch:
    plain = (pa.decompress(piece.packed, piece.size, _CODEC) for piece in pieces)
    return pa.concat_batches([pa.ipc.read_record_batch(each, schema) for each in plain])


class Buckets:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._kept: dict[int, list[tuple[int, Kept[Array]]]] = {}

    def add(self, pieces: list[Piece]) -> None:
        for bucket, size, packed in pieces:
            self._kept.setdefault(bucket, []).append((size, self._spool.keep(packed)))

    def emptied(self) -> Iterator[list[Piece]]:
        """Yield each bucket's pieces, in the order of the buckets' numbers."""
        for bucket in sorted(self._kept):
            yield self.take(bucket)

    def take(self, bucket: int) -> list[Piece]:
        return [Piece(bucket, size, kept.get()) for size, kept in self._kept.pop(bucket, [])]
