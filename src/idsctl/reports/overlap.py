"""Several files of verdicts as one stream. Votes on a growing directory give files that overlap."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from idsctl.arrays import Array
from idsctl.artifacts.parquet import parquet_batches
from idsctl.artifacts.tables import TableArtifact
from idsctl.artifacts.totals import Totals
from idsctl.detection.voting import VERDICT


def each_flow_once(tables: list[TableArtifact], totals: Totals) -> Iterator[pa.RecordBatch]:
    """The largest file that has a flow speaks for it. A stream is taken whole."""
    for table in tables:
        table.require(["flow_id", *VERDICT.names])
    files = sorted((each for each in tables if not each.is_stream), key=lambda each: -each.rows)
    repeats = dict(zip(files, _repeats(files), strict=True)) if len(files) > 1 else {}
    for table in tables:
        is_repeat = repeats.get(table, np.zeros(0, bool))
        if not is_repeat.any():
            yield from table.batches()
        else:
            count = f"{is_repeat.sum():,} of its {len(is_repeat):,}"
            totals.notes.append(f"{table.name}: {count} flows are in another file, and count once")
            if is_repeat.all():
                continue
            for verdicts in table.batches():
                own, is_repeat = np.split(is_repeat, [len(verdicts)])
                yield from [] if own.all() else [verdicts.filter(~own)]
        totals.inherit(table.totals)


def _repeats(files: list[TableArtifact]) -> list[Array]:
    ids = [batch[0] for each in files for batch in parquet_batches(each.file, ["flow_id"])]
    is_first = pl.Series(pa.chunked_array(ids, pa.int64())).is_first_distinct().to_numpy()
    return np.split(~is_first, np.cumsum([each.rows for each in files])[:-1])
