"""The commonest values of each metadata column among each incident's flows.

Incidents are known only at the end, and a column may hold a new value in every row. So counts are
spilled in buckets by value, and each bucket is then summed by itself. The result is exact.
"""

from collections import defaultdict

import polars as pl
import pyarrow as pa
from polars import col

from idsctl._internal.arrays import Array
from idsctl.artifacts.detections import as_text
from idsctl.files.spill import Buckets, Spool, concat_pieces, hash_partition
from idsctl.incidents.incident import TopN

MAX_VALUES = 5
"""Listed for each column of an incident."""
_BUCKETS = 64
_COUNTS = pa.schema(
    {
        "column": pa.int32(),
        "group": pa.int64(),
        "value": pa.large_string(),
        "flows": pa.int64(),
        "row": pa.int64(),
    }
)


class MetadataCounts:
    """Flagged flows counted by group and by the value of each metadata column."""

    def __init__(self) -> None:
        self._columns: dict[str, int] = {}
        self._buckets = Buckets(Spool("metadata waits there, so set TMPDIR to a roomier place"))

    def add(self, metadata: pa.RecordBatch, groups: Array, first_row: int) -> None:
        """Count a batch of flows, given each one's group and the number of flows before them."""
        for name, values in zip(metadata.column_names, metadata.columns, strict=True):
            number = self._columns.setdefault(name, len(self._columns))
            counts = (
                pl.DataFrame({"group": groups, "value": as_text(values)})
                .with_columns(column=number, row=first_row + pl.int_range(pl.len()))
                .drop_nulls("value")
                .group_by("column", "group", "value")
                .agg(flows=pl.len(), row=pl.min("row"))
                .rechunk()
            )
            if len(counts):
                (rows,) = counts.to_arrow().cast(_COUNTS).to_batches()
                self._buckets.add(
                    hash_partition(rows, counts["value"].hash().to_numpy() % _BUCKETS)
                )

    def commonest(self, groups: pl.DataFrame) -> dict[int, dict[str, TopN[str]]]:
        """Return the values by incident and column, given each wanted `group` and its `incident`.

        Of equally common values the earliest comes first. This can be called only once.
        """
        if not self._columns:
            return {}
        keys, best, distinct = ("incident", "column"), pl.DataFrame(), pl.DataFrame()
        groups = groups.select(col("group").cast(pl.Int64), "incident")
        for pieces in self._buckets.emptied():
            counts = (
                pl.DataFrame(concat_pieces(pieces, _COUNTS))
                .join(groups, "group")
                .group_by(*keys, "value")
                .agg(pl.sum("flows"), pl.min("row"))
            )
            new = counts.group_by(keys).agg(count=pl.len().cast(pl.Int64))
            distinct = pl.concat([distinct, new]).group_by(keys).sum()
            best = pl.concat([best, counts]).sort(-col("flows"), "row")
            best = best.filter(pl.int_range(pl.len()).over(keys) < MAX_VALUES)

        found: dict[int, dict[str, TopN[str]]] = defaultdict(
            lambda: {name: TopN(0, []) for name in self._columns}
        )
        names = [*self._columns]
        if len(best):
            lists = best.group_by(keys).agg("value").join(distinct, keys)
            for incident, number, values, count in lists.iter_rows():
                found[incident][names[number]] = TopN(count, values)
        return {incident: found[incident] for incident in groups["incident"].unique()}
