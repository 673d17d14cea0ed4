"""Counting once a flow that is in several files.

- Verdicts overlap when a growing directory is voted on again: `each_flow_once`.
- One voter's name is in several files of detections if they are copies, or of different hours, or
  of two sensors that were given one name: `DuplicateVoterCheck`.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, group_argmax, run_lengths, to_mask
from idsctl.artifacts.table_reader import TableArtifact
from idsctl.diagnostics.stats import RunStats
from idsctl.errors import DamageError, InputError
from idsctl.files.parquet import parquet_batches
from idsctl.voting.flow_matching import Observations

POSITION = pa.field("idsctl.position", pa.int64())
"""A detection's row number, counted through all the files."""
_SHARED_BY_CHANCE = 0.05
"""The share of a file's flows that another file of the same voter may seem to have seen too."""

SharedFlows = Counter[tuple[int, int, str]]
"""The flows that one voter has in two files, by the numbers of the files and the voter's name."""


def each_flow_once(tables: list[TableArtifact], stats: RunStats) -> Iterator[pa.RecordBatch]:
    """Yield the verdicts of several files as one stream.

    A flow that is in several files is taken from the largest. A pipe is taken whole.
    """
    files = sorted((each for each in tables if not each.is_stream), key=lambda each: -each.rows)
    repeats = dict(zip(files, _repeats(files), strict=True)) if len(files) > 1 else {}
    for table in tables:
        is_repeat = repeats.get(table, np.zeros(0, bool))
        if is_repeat.any():
            count = f"{is_repeat.sum():,} of its {len(is_repeat):,}"
            stats.notes.append(f"{table.name}: {count} flows are in another file, and count once")
            if is_repeat.all():
                stats.inherit_uncounted(table.stats)
                continue
        try:
            yield from _without(is_repeat, table) if is_repeat.any() else table.batches()
        except DamageError as error:
            if len(tables) == 1:
                raise
            stats.skip_rest_of_file(error)
        stats.inherit(table.stats)


def stored_flow_ids(table: TableArtifact) -> Iterator[pa.Array]:
    """Yield a file's flow ids, which are quick to read alone, up to any damage."""
    return _flow_ids(parquet_batches(table.file, ["flow_id"]))


def _without(is_repeat: Array, table: TableArtifact) -> Iterator[pa.RecordBatch]:
    for verdicts in table.batches():
        own, is_repeat = np.split(is_repeat, [len(verdicts)])
        yield from [] if own.all() else [verdicts.filter(~own)]


def _repeats(files: list[TableArtifact]) -> list[Array]:
    """The ids alone are quick to read, but a file that is damaged elsewhere can speak for none."""
    repeats = _repeats_among([*map(stored_flow_ids, files)])
    if not any(map(np.any, repeats)):
        return repeats
    return _repeats_among([_flow_ids(each.batches()) for each in files])


def _repeats_among(files: list[Iterator[pa.Array]]) -> list[Array]:
    import polars as pl  # A vote on one file does without it.

    of_each = [[*ids] for ids in files]
    ids = pa.chunked_array([each for own in of_each for each in own], pa.int64())
    is_first = pl.Series(ids).is_first_distinct().to_numpy()
    return np.split(~is_first, np.cumsum([sum(map(len, own)) for own in of_each])[:-1])


def _flow_ids(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Array]:
    with suppress(DamageError, pa.ArrowException):  # It is reported when the file is read.
        yield from (batch["flow_id"].cast(pa.int64()) for batch in batches)


class DuplicateVoterCheck:
    """Drops copies of a detection, and refuses two different voters of one name.

    It takes the many-to-many chains as `separate` returns them, since only those can be concerned.
    """

    def __init__(self) -> None:
        self._names: list[str] = []
        self._ends = [0]
        self._are_incremental: list[bool] = []

    def add_file(self, name: str, end: int, is_incremental: bool) -> None:
        """Record a file, given the position after its last row."""
        self._are_incremental.append(is_incremental)
        self._names.append(name)
        self._ends.append(end)

    def without_copies(self, observed: Observations, detections: pa.RecordBatch) -> Observations:
        """Keep one copy of each detection: one with a label, if any has that."""
        observed = self._without_rereads(observed, detections)
        is_copy = (np.diff([observed.voter, observed.flow_id], prepend=-1) == 0).all(axis=0)
        if not is_copy.any():
            return observed
        scores = detections["score"].to_numpy()[observed.row]
        if (differs := is_copy & (np.abs(np.diff(scores, prepend=0)) > 1e-6)).any():
            rows = observed.row[differs.argmax() - 1 :][:2]
            one, other = self._files_of(detections, rows)
            raise self._refusal(one, other, str(detections["controller"][rows[0]]))
        has_label = to_mask(detections["label"].is_valid())[observed.row]
        return observed[group_argmax(np.cumsum(~is_copy), has_label.astype(int))]

    def shared_flows(
        self, observed: Observations, detections: pa.RecordBatch, skew: int
    ) -> SharedFlows:
        """Count the flows that one name has seen in two files, as two sensors would."""
        files = self._files_of(detections, observed.row)
        is_alike = (np.diff([observed.chain, observed.voter, observed.packets]) == 0).all(axis=0)
        shared = np.flatnonzero(
            is_alike & (np.diff(observed.start) <= skew) & (np.diff(files) != 0)
        )
        pairs = np.sort([files[shared], files[shared + 1]], axis=0).tolist()
        voters = detections["controller"].take(observed.row[shared]).to_pylist()
        return Counter(zip(*pairs, voters, strict=True))

    def check(self, shared: SharedFlows) -> None:
        """Raise InputError if two files share more of a voter's flows than chance explains."""
        sizes = np.diff(self._ends)
        for (one, other, voter), count in sorted(shared.items()):
            if count > _SHARED_BY_CHANCE * min(sizes[one], sizes[other]):
                raise self._refusal(one, other, voter)

    def _without_rereads(self, observed: Observations, detections: pa.RecordBatch) -> Observations:
        """Once its state is lost, a sensor reads its files again. A flow then has the same start
        but other context, and so perhaps another score. The most suspicious score counts."""
        if not len(observed) or sum(self._are_incremental) < 2:
            return observed
        files = self._files_of(detections, observed.row)
        flows = np.cumsum(
            (np.diff([observed.voter_chains, observed.start], prepend=-1) != 0).any(axis=0)
        )
        is_incremental = np.array(self._are_incremental)[files]
        best = group_argmax(flows, np.where(is_incremental, observed.priority, -1))
        return observed[~is_incremental | (files == np.repeat(files[best], run_lengths(flows)))]

    def _files_of(self, detections: pa.RecordBatch, rows: Array) -> Array:
        positions = detections[POSITION.name].to_numpy()[rows]
        files: Array = np.searchsorted(self._ends, positions, "right") - 1
        return files

    def _refusal(self, one: int, other: int, voter: str) -> InputError:
        return InputError(
            f"{self._names[one]} and {self._names[other]} score the same flows, and both voters "
            f"are called {voter}; give each its own name with `idsctl detect --controller`"
        )
