"""Flows to learn from, compressed in memory and unpacked a few rows or columns at a time."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.artifacts.tables import row_groups

PIECE_ROWS = 1 << 17


@dataclass(frozen=True)
class CompressedTable:
    schema: pa.Schema
    pieces: list[bytes]
    """Each is an Arrow stream of one batch."""
    kept: list[Array]
    """For each piece, the rows that count."""

    @classmethod
    def of(cls, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Self:
        shelf, options = cls(schema, [], []), pa.ipc.IpcWriteOptions(compression="lz4")
        for flows in row_groups(batches, schema, PIECE_ROWS):
            sink = io.BytesIO()
            with pa.ipc.new_stream(sink, schema, options=options) as stream:
                stream.write_table(flows.combine_chunks())
            shelf.pieces.append(sink.getvalue())
            shelf.kept.append(np.ones(len(flows), bool))
        return shelf

    def __len__(self) -> int:
        return sum(map(np.count_nonzero, self.kept))

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self.select([name])[name]

    def filter(self, marks: Array) -> Self:
        """It shares the pieces."""
        kept, first = [each.copy() for each in self.kept], 0
        for each in kept:
            rows = np.flatnonzero(each)
            each[rows], first = marks[first : first + len(rows)], first + len(rows)
        return replace(self, kept=kept)

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        options = pa.ipc.IpcReadOptions(included_fields=[*map(self.schema.get_field_index, names)])
        for piece, kept in zip(self.pieces, self.kept, strict=True):
            if kept.any():
                flows = pa.ipc.open_stream(piece, options=options).read_next_batch().select(names)
                yield flows if kept.all() else flows.filter(kept)

    def select(self, names: list[str]) -> pa.Table:
        return pa.Table.from_batches(self.batches(names), pa.schema(map(self.schema.field, names)))
