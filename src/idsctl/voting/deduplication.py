"""Several files of verdicts as one stream. Votes on a growing directory give files that overlap."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.artifacts.tables import TableArtifact
from idsctl.diagnostics.stats import RunStats
from idsctl.errors import DamageError
from idsctl.files.parquet import parquet_batches


def each_flow_once(tables: list[TableArtifact], stats: RunStats) -> Iterator[pa.RecordBatch]:
    """The largest file that has a flow speaks for it. A stream is taken whole."""
    files = sorted((each for each in tables if not each.is_stream), key=lambda each: -each.rows)
    repeats = dict(zip(files, _repeats(files), strict=True)) if len(files) > 1 else {}
    for table in tables:
        is_repeat = repeats.get(table, np.zeros(0, bool))
        if is_repeat.any():
            count = f"{is_repeat.sum():,} of its {len(is_repeat):,}"
            stats.notes.append(f"{table.name}: {count} flows are in another file, and count once")
            if is_repeat.all():
                stats.inherit_warnings(table.stats)
                continue
        try:
            yield from _without(is_repeat, table) if is_repeat.any() else table.batches()
        except DamageError as error:
            if len(tables) == 1:
                raise
            stats.skip_rest_of_file(error)
        stats.inherit(table.stats)


def _without(is_repeat: Array, table: TableArtifact) -> Iterator[pa.RecordBatch]:
    for verdicts in table.batches():
        own, is_repeat = np.split(is_repeat, [len(verdicts)])
        yield from [] if own.all() else [verdicts.filter(~own)]


def _repeats(files: list[TableArtifact]) -> list[Array]:
    """The ids alone are quick to read, but a file that is damaged elsewhere can speak for none."""
    repeats = _among([parquet_batches(each.file, ["flow_id"]) for each in files])
    return _among([each.batches() for each in files]) if any(map(np.any, repeats)) else repeats


def _among(files: list[Iterator[pa.RecordBatch]]) -> list[Array]:
    of_each = [[*_flow_ids(batches)] for batches in files]
    ids = pa.chunked_array([each for own in of_each for each in own], pa.int64())
    is_first = pl.Series(ids).is_first_distinct().to_numpy()
    return np.split(~is_first, np.cumsum([sum(map(len, own)) for own in of_each])[:-1])


def _flow_ids(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Array]:
    with suppress(DamageError, pa.ArrowException):  # It is told of when the file is read.
        yield from (batch["flow_id"].cast(pa.int64()) for batch in batches)
