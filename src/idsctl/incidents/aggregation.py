"""Folding flagged flows into incidents.

While the verdicts stream past, flagged flows are counted in groups: one class, attacker, victim and
service in one time window. At the end, `fold` decides which groups make one incident.
"""

import numpy as np
import polars as pl
import pyarrow as pa
from polars import col

from idsctl._internal.arrays import Array, hash_columns, run_starts
from idsctl.artifacts.detections import metadata_of
from idsctl.files.spill import Buckets, Spool, concat_pieces, hash_partition
from idsctl.flows.direction import with_roles
from idsctl.flows.origin import Profile
from idsctl.flows.time import MICROSECONDS
from idsctl.incidents.metadata import MetadataCounts
from idsctl.parallel.threads import ordered_map
from idsctl.voting.flow_matching import chains

LONGEST_PAUSE = 15 * 60 * MICROSECONDS
"""Alerts that are further apart are not of one incident."""
_MANY_HOSTS = 5
"""The victims that make a sweep, or the attackers that make a distributed attack."""

_ROW_BITS, _SCORE_BITS, _BUCKET_BITS = 32, 30, 16
_LAST_ROW = (1 << _ROW_BITS) - 1
_REASONS = pa.schema({"row": pa.int64(), "reasons": pa.large_string()})


class Alerts:
    """Flagged flows, counted in groups. Their reasons, long and seldom wanted, are spilled."""

    def __init__(self, profile: Profile | None) -> None:
        self.profile = profile
        self.count = 0
        self.metadata = MetadataCounts()
        self._group_count = 0
        self._groups: list[pl.DataFrame] = []
        self._reasons = Buckets(Spool("reasons wait there, so set TMPDIR to a roomier place"))

    def add(self, flagged: pa.RecordBatch) -> None:
        """Count a batch of verdicts, all of which are flagged."""
        if not len(flagged):
            return
        results = (
            pl.Series(n, flagged[n]) for n in ("predicted", "score", "votes", "attack_votes")
        )
        metadata = metadata_of(flagged)
        row = self.count + pl.int_range(pl.len())
        score = (col("score") * (1 << _SCORE_BITS)).cast(pl.Int64)
        groups = (
            with_roles(flagged, self.profile)
            .with_columns(results)
            .with_columns(sort_key=score * (1 << _ROW_BITS) + (_LAST_ROW - row))
            .group_by(
                col("predicted", "attacker", "victim").cast(pl.Categorical),
                col("protocol").cast(pl.UInt8),
                col("port").cast(pl.UInt16),
                col("start").alias("window") // LONGEST_PAUSE,
                maintain_order=True,
            )
            .agg(
                pl.sum("score", "votes", "attack_votes"),
                pl.max("sort_key"),  # It finds the highest score, and of equals the first flow.
                *([col("sort_key").alias("members")] if metadata.num_columns else []),
                first=pl.min("start"),
                last=pl.max("end"),
                flows=pl.len(),
                packets=pl.sum("fwd_packets") + pl.sum("bwd_packets"),
                bytes=pl.sum("fwd_bytes") + pl.sum("bwd_bytes"),
            )
        )
        if metadata.num_columns:
            self._count_metadata(metadata, groups["members"])
        self._groups.append(groups.drop("window", "members", strict=False))
        self._group_count += len(groups)
        rows = _rows(groups["sort_key"]).to_numpy()
        reasons = pa.record_batch([rows, flagged["reasons"].take(rows - self.count)], _REASONS)
        self._reasons.add(hash_partition(reasons, rows >> _BUCKET_BITS))
        self.count += len(flagged)

    def groups(self) -> pl.DataFrame:
        """Return the groups, in the order of their first flows."""
        return pl.concat(self._groups)

    def reasons(self, sort_keys: pl.Series) -> pl.Series:
        """Return the reasons of the flows with these sort keys. This can be called only once."""
        rows = _rows(sort_keys).alias("row")
        wanted, found = set(rows // (1 << _BUCKET_BITS)), [_REASONS.empty_table()]
        for pieces in self._reasons.emptied():
            if pieces[0].bucket in wanted:
                kept = concat_pieces(pieces, _REASONS)
                found.append(pa.table(kept.filter(np.isin(kept["row"], rows.to_numpy()))))
        every = pl.DataFrame(pa.concat_tables(found))
        return rows.to_frame().join(every, "row", "left", maintain_order="left")["reasons"]

    def _count_metadata(self, metadata: pa.RecordBatch, members: pl.Series) -> None:
        """`members` has, for each new group, the sort keys of its flows."""
        groups = np.empty(len(metadata), np.int64)
        rows = _rows(pl.Series(members.to_arrow().flatten())).to_numpy() - self.count
        groups[rows] = self._group_count + np.repeat(range(len(members)), members.list.len())
        self.metadata.add(metadata, groups, self.count)


def _rows(sort_keys: pl.Series) -> pl.Series:
    return _LAST_ROW - sort_keys % (1 << _ROW_BITS)


def fold(groups: pl.DataFrame, jobs: int) -> Array:
    """Return each group's incident number. A sweep is one incident, as is a distributed attack."""
    predicted, attackers, victims = (_codes(groups[n]) for n in ("predicted", "attacker", "victim"))
    firsts, lasts = (groups[name].fill_null(0).to_numpy() for name in ("first", "last"))

    def episodes(hosts: Array, rows: Array | slice = slice(None)) -> Array:
        return chains(
            hash_columns(predicted[rows], hosts[rows]), firsts[rows], lasts[rows], LONGEST_PAUSE
        )

    of_attacker, of_victim = ordered_map(episodes, [attackers, victims], jobs)
    victim_counts, attacker_counts = (
        _distinct_in(of_attacker, victims),
        _distinct_in(of_victim, attackers),
    )
    # Many bots that each scan many hosts are both. The wider view leaves the fewer incidents.
    numbers = np.where(victim_counts >= attacker_counts, 3 * of_attacker, 3 * of_victim + 1)
    pairs = np.flatnonzero(np.maximum(victim_counts, attacker_counts) < _MANY_HOSTS)
    numbers[pairs] = 3 * episodes(attackers << 32 | victims, pairs) + 2
    return numbers


def _codes(names: pl.Series) -> Array:
    return (names.to_physical().cast(pl.Int64) + 1).fill_null(0).to_numpy()


def _distinct_in(episodes: Array, hosts: Array) -> Array:
    """For each group, how many hosts its episode has."""
    both = np.sort(episodes << 32 | hosts)
    counts: Array = np.bincount(both[run_starts(both)] >> 32)[episodes]
    return counts
