"""Gathering a stream's convicted flows into cells, which are all that incidents are made from.

A cell holds the alerts of one class, attacker, victim and service in one stretch of time. Its
reasons, which are long and seldom wanted, wait apart.

Which cells are of one incident. A sweep is one, and so is an attack from many sources.
"""

import numpy as np
import polars as pl
import pyarrow as pa
from polars import col

from idsctl._internal.arrays import Array, hash_columns, run_starts
from idsctl.files.spill import Buckets, Spool, concat_pieces, hash_partition
from idsctl.flows.direction import with_roles
from idsctl.flows.origin import Profile
from idsctl.flows.time import MICROSECONDS
from idsctl.parallel.threads import ordered_map
from idsctl.voting.correlation import chains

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
        self._reasons.add(hash_partition(reasons, rows >> _BUCKET_BITS))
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
                kept = concat_pieces(pieces, _REASONS)
                found.append(pa.table(kept.filter(np.isin(kept["row"], rows.to_numpy()))))
        every = pl.DataFrame(pa.concat_tables(found))
        return rows.to_frame().join(every, "row", "left", maintain_order="left")["reasons"]


def _rows(merits: pl.Series) -> pl.Series:
    return _LAST_ROW - merits % (1 << _ROW_BITS)


_MANY = 5
"""Hosts."""


def fold(cells: pl.DataFrame, jobs: int) -> Array:
    """Return a number for each cell, which those of one incident share."""
    predicted, attackers, victims = (_codes(cells[n]) for n in ("predicted", "attacker", "victim"))
    firsts, lasts = (cells[name].fill_null(0).to_numpy() for name in ("first", "last"))

    def spells(hosts: Array, rows: Array | slice = slice(None)) -> Array:
        return chains(
            hash_columns(predicted[rows], hosts[rows]), firsts[rows], lasts[rows], LONGEST_PAUSE
        )

    of_attacker, of_victim = ordered_map(spells, [attackers, victims], jobs)
    swept, crowd = _distinct_in(of_attacker, victims), _distinct_in(of_victim, attackers)
    # Many bots that each scan many hosts are both. The wider view leaves the fewer incidents.
    numbers = np.where(swept >= crowd, 3 * of_attacker, 3 * of_victim + 1)
    pairs = np.flatnonzero(np.maximum(swept, crowd) < _MANY)
    numbers[pairs] = 3 * spells(attackers << 32 | victims, pairs) + 2
    return numbers


def _codes(names: pl.Series) -> Array:
    return (names.to_physical().cast(pl.Int64) + 1).fill_null(0).to_numpy()


def _distinct_in(spells: Array, hosts: Array) -> Array:
    """For each cell, how many hosts its spell has."""
    both = np.sort(spells << 32 | hosts)
    counts: Array = np.bincount(both[run_starts(both)] >> 32)[spells]
    return counts
