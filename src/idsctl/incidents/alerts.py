"""Gathering a stream's convicted flows into cells, which are all that incidents are made from.

A cell holds the alerts of one class, attacker, victim and service in one stretch of time. Its
reasons, which are long and seldom wanted, wait apart.
"""

import numpy as np
import polars as pl
import pyarrow as pa
from polars import col

from idsctl.artifacts.buckets import Buckets, deal, gather
from idsctl.artifacts.spool import Spool
from idsctl.detection.roles import with_roles
from idsctl.flows.origin import Profile
from idsctl.flows.timing import MICROSECONDS

LONGEST_PAUSE = 15 * 60 * MICROSECONDS
"""Alerts that are further apart are not of one incident."""

_ROW_BITS, _SCORE_BITS, _BUCKET_BITS = 32, 30, 16
_LAST_ROW = (1 << _ROW_BITS) - 1
_REASONS = pa.schema({"row": pa.int64(), "reasons": pa.large_string()})


class Alerts:
    def __init__(self) -> None:
        self.count = 0
        self._cells: list[pl.DataFrame] = []
        self._reasons = Buckets(Spool("reasons wait there, so set TMPDIR to a roomier place"))

    def add(self, convicted: pa.RecordBatch, profile: Profile | None) -> None:
        if not len(convicted):
            return
        judged = (
            pl.Series(n, convicted[n]) for n in ("predicted", "score", "votes", "attack_votes")
        )
        row = self.count + pl.int_range(pl.len())
        score = (col("score") * (1 << _SCORE_BITS)).cast(pl.Int64)
        cells = (
            with_roles(convicted, profile)
            .with_columns(judged)
            .with_columns(merit=score * (1 << _ROW_BITS) + (_LAST_ROW - row))
            .group_by(
                col("predicted", "attacker", "victim").cast(pl.Categorical),
                col("protocol").cast(pl.UInt8),
                col("port").cast(pl.UInt16),
                col("start").alias("stretch") // LONGEST_PAUSE,
                maintain_order=True,
            )
            .agg(
                pl.sum("score", "votes", "attack_votes"),
                pl.max("merit"),  # It finds the surest flow, and of equals the first.
                first=pl.min("start"),
                last=pl.max("end"),
                flows=pl.len(),
                packets=pl.sum("fwd_packets") + pl.sum("bwd_packets"),
                bytes=pl.sum("fwd_bytes") + pl.sum("bwd_bytes"),
            )
        )
        self._cells.append(cells.drop("stretch"))
        rows = _rows(cells["merit"]).to_numpy()
        reasons = pa.record_batch([rows, convicted["reasons"].take(rows - self.count)], _REASONS)
        self._reasons.add(deal(reasons, rows >> _BUCKET_BITS))
        self.count += len(convicted)

    def cells(self) -> pl.DataFrame:
        """In the order of their first flows."""
        return pl.concat(self._cells)

    def reasons(self, merits: pl.Series) -> pl.Series:
        """Those of the flows with these merits. They can be asked for once."""
        rows = _rows(merits).alias("row")
        wanted, found = set(rows // (1 << _BUCKET_BITS)), [_REASONS.empty_table()]
        for pieces in self._reasons.emptied():
            if pieces[0].bucket in wanted:
                kept = gather(pieces, _REASONS)
                found.append(pa.table(kept.filter(np.isin(kept["row"], rows.to_numpy()))))
        every = pl.DataFrame(pa.concat_tables(found))
        return rows.to_frame().join(every, "row", "left", maintain_order="left")["reasons"]


def _rows(merits: pl.Series) -> pl.Series:
    return _LAST_ROW - merits % (1 << _ROW_BITS)
