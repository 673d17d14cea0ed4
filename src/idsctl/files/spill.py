"""Spilling: data waits its turn in memory at first, and then in nameless temporary files.

More rows than fit in memory can be partitioned into buckets, and then taken a bucket at a time.
`hash_partition` and `concat_pieces` do the heavy work of that, and any thread may call them.
"""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, run_lengths, run_starts
from idsctl.errors import IdsctlError

MEMORY_BYTES = 64 << 20
_FILE_BYTES = 256 << 20
"""A file goes when nothing in it waits any more, so an endless run does not fill the disk."""
MAX_BUCKETS = 1 << 16
_CODEC = "lz4_raw"
_FOR_CONTEXT = (
    "flows wait there for their host context, so set TMPDIR to a roomier place, "
    "or give --no-context"
)

Item = TypeVar("Item", bound=Any)


class SpillHandle(Generic[Item]):
    """An item in a spool. Its room is given back once nothing refers to the handle."""

    def __init__(self, get: Callable[[], Item]) -> None:
        self.get = get


class Spool:
    """Keeps arrays and batches in memory up to a limit, and on disk beyond it."""

    def __init__(self, way_out: str = _FOR_CONTEXT) -> None:
        """`way_out` tells the user what waits, should the disk fill."""
        self._way_out = way_out
        self._in_memory = 0
        self._file: _File | None = None

    def keep(self, item: Item) -> SpillHandle[Item]:
        """Put a numpy array or an Arrow batch in the spool."""
        size = item.nbytes
        if self._in_memory + size <= MEMORY_BYTES:
            kept = SpillHandle(lambda: item)
            self._in_memory += size
            weakref.finalize(kept, self._give_back, size)
            return kept
        try:
            if self._file is None or self._file.size > _FILE_BYTES:
                self._file = _File()
            return SpillHandle(self._file.append(item))
        except OSError as error:
            place = tempfile.gettempdir()
            raise IdsctlError(f"{place}: {error.strerror}; {self._way_out}") from error

    def _give_back(self, size: int) -> None:
        self._in_memory -= size


class _File:
    def __init__(self) -> None:
        self.size = 0
        self._stream = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._stream.close)

    def append(self, item: Item) -> Callable[[], Item]:
        start = self.size
        self._stream.seek(start)
        pickle.dump(item, self._stream, protocol=5)
        self._stream.flush()
        self.size = self._stream.tell()
        return lambda: self._load(start)

    def _load(self, start: int) -> Any:
        self._stream.seek(start)
        return pickle.load(self._stream)


class Piece(NamedTuple):
    """Some of a bucket's rows."""

    bucket: int
    size: int
    packed: Array


def hash_partition(rows: pa.RecordBatch, buckets: Array) -> list[Piece]:
    """Split rows by the numbers of their buckets, keeping their order."""
    order = np.argsort(buckets.astype(np.uint16), kind="stable")
    rows, buckets, pieces = rows.take(order), buckets[order], []
    for first, count in zip(run_starts(buckets), run_lengths(buckets), strict=True):
        plain = rows.slice(first, count).serialize()
        packed = np.frombuffer(pa.compress(plain, _CODEC, asbytes=True), np.uint8)
        pieces.append(Piece(buckets[first], plain.size, packed))
    return pieces


def concat_pieces(pieces: list[Piece], schema: pa.Schema) -> pa.RecordBatch:
    """Return the rows of some pieces as one batch."""
    plain = (pa.decompress(piece.packed, piece.size, _CODEC) for piece in pieces)
    return pa.concat_batches([pa.ipc.read_record_batch(each, schema) for each in plain])


class Buckets:
    """Numbered buckets of rows, which wait in a spool."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._kept: dict[int, list[tuple[int, SpillHandle[Array]]]] = {}

    def add(self, pieces: list[Piece]) -> None:
        """Put each piece in its bucket."""
        for bucket, size, packed in pieces:
            self._kept.setdefault(bucket, []).append((size, self._spool.keep(packed)))

    def emptied(self) -> Iterator[list[Piece]]:
        """Yield each bucket's pieces, in the order of the buckets' numbers."""
        for bucket in sorted(self._kept):
            yield self.take(bucket)

    def take(self, bucket: int) -> list[Piece]:
        """Remove a bucket's pieces, and return them."""
        return [Piece(bucket, size, kept.get()) for size, kept in self._kept.pop(bucket, [])]
