"""Reading Parquet, ours or anyone's, within limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from idsctl.diagnostics.stats import RunStats
from idsctl.errors import DamageError, InputError
from idsctl.files.decompression import MAX_GROWTH
from idsctl.files.input import InputFile

PARQUET_MAGIC = b"PAR1"
BATCH_ROWS = 65_536
MAX_COLUMNS = 2000
_LARGEST_ROW_GROUP = 1 << 28
"""Bytes, beyond which it is held to `MAX_GROWTH`."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report Arrow's complaints about a Parquet file or a stream as that input's damage."""
    try:
        yield
    except (
        pa.ArrowException,
        OSError,
        msgspec.DecodeError,
        JSONDecodeError,
        UnicodeError,
    ) as error:
        cause = str(error).strip().partition("\n")[0]
        raise DamageError(f"{name}: damaged or cut short: {cause}") from error


def open_parquet(file: InputFile) -> pq.ParquetFile:
    """Open a Parquet file, with its pages' checksums verified."""
    if file.compressed:
        raise InputError(f"{file.name}: Parquet cannot be read compressed; decompress it first")
    with reading(file.name):
        return pq.ParquetFile(file.on_disk(), page_checksum_verification=True, pre_buffer=False)


def parquet_batches(file: InputFile, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    """Yield the rows of a Parquet file, and report the progress."""
    with open_parquet(file) as parquet, reading(file.name):
        _check_growth(parquet.metadata, file)
        rows = 0
        for batch in parquet.iter_batches(BATCH_ROWS, columns=columns):
            yield batch
            rows += len(batch)
            if file.size and columns is None:
                file.reached(file.size * rows // parquet.metadata.num_rows)


def up_to_damage(
    batches: Iterator[pa.RecordBatch], file: InputFile, stats: RunStats
) -> Iterator[pa.RecordBatch]:
    """Yield a file's batches. In a directory, one damaged file must not stop the others."""
    try:
        yield from batches
    except DamageError as error:
        if not file.is_in_directory:
            raise
        stats.skip_rest_of_file(error)


def _check_growth(metadata: pq.FileMetaData, file: InputFile) -> None:
    sizes = (metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    if max(sizes, default=0) > _LARGEST_ROW_GROUP + MAX_GROWTH * file.on_disk().stat().st_size:
        raise InputError(
            f"{file.name}: it decompresses to over {MAX_GROWTH} times its size; "
            "if it is sound, write it with smaller row groups"
        )


def check_width(columns: int, name: str) -> None:
    """Refuse a table with too many columns."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name}: has {columns:,} columns, and the most is {MAX_COLUMNS:,}; "
            "keep those that describe the flows"
        )
