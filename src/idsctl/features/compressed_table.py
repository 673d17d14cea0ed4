"""Flows to learn from, compressed in memory and unpacked a few rows or columns at a time."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.artifacts.table_writer import row_groups

PIECE_ROWS = 1 << 17


@dataclass(frozen=True)
class CompressedTable:
    """A table held as LZ4-compressed pieces, which filtered views of it share."""

    schema: pa.Schema
    pieces: list[bytes]
    """Each is an Arrow stream of one batch."""
    masks: list[Array]
    """For each piece, the rows that belong to this view."""

    @classmethod
    def of(cls, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Self:
        """Compress a stream of batches."""
        table, options = cls(schema, [], []), pa.ipc.IpcWriteOptions(compression="lz4")
        for flows in row_groups(batches, schema, PIECE_ROWS):
            sink = io.BytesIO()
            with pa.ipc.new_stream(sink, schema, options=options) as stream:
                stream.write_table(flows.combine_chunks())
            table.pieces.append(sink.getvalue())
            table.masks.append(np.ones(len(flows), bool))
        return table

    def __len__(self) -> int:
        return sum(map(np.count_nonzero, self.masks))

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self.select([name])[name]

    def filter(self, keep: Array) -> Self:
        """Return a view of the rows where `keep` is true, without copying them."""
        masks, first = [each.copy() for each in self.masks], 0
        for each in masks:
            rows = np.flatnonzero(each)
            each[rows], first = keep[first : first + len(rows)], first + len(rows)
        return replace(self, masks=masks)

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Yield the named columns, a piece at a time."""
        options = pa.ipc.IpcReadOptions(included_fields=[*map(self.schema.get_field_index, names)])
        for piece, mask in zip(self.pieces, self.masks, strict=True):
            if mask.any():
                flows = pa.ipc.open_stream(piece, options=options).read_next_batch().select(names)
                yield flows if mask.all() else flows.filter(mask)

    def select(self, names: list[str]) -> pa.Table:
        """Return the named columns as one table."""
        return pa.Table.from_batches(self.batches(names), pa.schema(map(self.schema.field, names)))
