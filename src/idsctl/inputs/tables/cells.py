"""What CSV and Parquet have in common: named columns, read in batches."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import pyarrow as pa

from idsctl.artifacts.files import InputFile
from idsctl.artifacts.tables import open_parquet, parquet_batches
from idsctl.artifacts.totals import Totals


class Cells(Protocol):
    names: list[str]
    """As the file spells them, repeats and all."""
    decimal_comma: bool

    def batches(self, totals: Totals) -> Iterator[pa.RecordBatch]:
        """Yield the rows from the top, counting in `totals` those that cannot be split up."""

    def place(self, row: int) -> str:
        """Say where to find a row that `batches` has yielded, counting from 0."""


class ParquetCells:
    decimal_comma = False

    def __init__(self, file: InputFile) -> None:
        self._file = file
        with open_parquet(file) as parquet:
            self.names = parquet.schema_arrow.names

    def batches(self, totals: Totals) -> Iterator[pa.RecordBatch]:
        for batch in parquet_batches(self._file):
            yield pa.RecordBatch.from_arrays(list(map(_plain, batch.columns)), names=self.names)

    def place(self, row: int) -> str:
        return f"row {row + 1:,}"


def _plain(column: pa.Array) -> pa.Array:
    """Undo storage choices that say nothing about the values."""
    if pa.types.is_dictionary(column.type):
        return _plain(column.dictionary_decode())
    if column.type in (pa.large_string(), pa.string_view(), pa.null()):
        return column.cast(pa.string())
    if column.type in (pa.bool_(), pa.float16()) or pa.types.is_decimal(column.type):
        return column.cast(pa.float64())
    if pa.types.is_duration(column.type):
        return pa.array(
            column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"), from_pandas=True
        )
    return column
