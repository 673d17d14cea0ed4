"""One voter's name in several files: a copy, another hour's detections, or another sensor's.

Noticing a sensor whose clock is too far off for its flows to be joined.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa
from polars import col

from idsctl._internal.arrays import Array, group_argmax, run_lengths, to_mask
from idsctl.diagnostics.warnings import ResultWarning, WarningType
from idsctl.errors import InputError
from idsctl.flows.time import MICROSECONDS
from idsctl.voting.correlation import Observations

PLACE = pa.field("place", pa.int64())
"""Counts rows through all the files."""
_TWINS_BY_CHANCE = 0.05
"""The share of a file's flows that another file of the same voter may seem to have seen too."""

Twins = Counter[tuple[int, int, str]]
"""By the numbers of two files and the voter's name."""


class DuplicateVoterCheck:
    """Sightings come as `separate` leaves the tangled ones, since only those can be concerned."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._ends = [0]
        self._are_incremental: list[bool] = []

    def list_file(self, name: str, end: int, is_incremental: bool) -> None:
        """`end` is the place after its last row."""
        self._are_incremental.append(is_incremental)
        self._names.append(name)
        self._ends.append(end)

    def without_copies(self, seen: Observations, detections: pa.RecordBatch) -> Observations:
        """The same detection counts once, with its label if one of the copies has that."""
        seen = self._without_rereads(seen, detections)
        is_copy = (np.diff([seen.voter, seen.flow_id], prepend=-1) == 0).all(axis=0)
        if not is_copy.any():
            return seen
        scores = detections["score"].to_numpy()[seen.row]
        if (differs := is_copy & (np.abs(np.diff(scores, prepend=0)) > 1e-6)).any():
            rows = seen.row[differs.argmax() - 1 :][:2]
            one, other = self._files_of(detections, rows)
            raise self._refusal(one, other, str(detections["controller"][rows[0]]))
        has_label = to_mask(detections["label"].is_valid())[seen.row]
        return seen[group_argmax(np.cumsum(~is_copy), has_label.astype(int))]

    def twins(self, seen: Observations, detections: pa.RecordBatch, skew: int) -> Twins:
        """Count the flows that one name has seen in two files, as two sensors would."""
        files = self._files_of(detections, seen.row)
        is_alike = (np.diff([seen.chain, seen.voter, seen.packets]) == 0).all(axis=0)
        twins = np.flatnonzero(is_alike & (np.diff(seen.start) <= skew) & (np.diff(files) != 0))
        pairs = np.sort([files[twins], files[twins + 1]], axis=0).tolist()
        voters = detections["controller"].take(seen.row[twins]).to_pylist()
        return Counter(zip(*pairs, voters, strict=True))

    def check(self, twins: Twins) -> None:
        sizes = np.diff(self._ends)
        for (one, other, voter), count in sorted(twins.items()):
            if count > _TWINS_BY_CHANCE * min(sizes[one], sizes[other]):
                raise self._refusal(one, other, voter)

    def _without_rereads(self, seen: Observations, detections: pa.RecordBatch) -> Observations:
        """Once its state is lost, a sensor reads its files again. A flow then has the same start
        but other context, and so perhaps another score. The most suspicious reading counts."""
        if not len(seen) or sum(self._are_incremental) < 2:
            return seen
        files = self._files_of(detections, seen.row)
        flows = np.cumsum((np.diff([seen.seats, seen.start], prepend=-1) != 0).any(axis=0))
        is_incremental = np.array(self._are_incremental)[files]
        best = group_argmax(flows, np.where(is_incremental, seen.suspicion, -1))
        return seen[~is_incremental | (files == np.repeat(files[best], run_lengths(flows)))]

    def _files_of(self, detections: pa.RecordBatch, rows: Array) -> Array:
        places = detections[PLACE.name].to_numpy()[rows]
        files: Array = np.searchsorted(self._ends, places, "right") - 1
        return files

    def _refusal(self, one: int, other: int, voter: str) -> InputError:
        return InputError(
            f"{self._names[one]} and {self._names[other]} judge the same flows, and both voters "
            f"are called {voter}; give each its own name with `idsctl detect --controller`"
        )


_FEWEST_FLOWS = 5


def skew_warnings(seen: Observations, keys: Array, voters: pa.Array) -> Iterator[ResultWarning]:
    """Endpoints that two voters each saw once are surely one flow, however far apart in time."""
    flows = pl.DataFrame({"key": keys, "voter": voters, "chain": seen.chain, "start": seen.start})
    once = flows.unique(["key", "voter"], keep="none").sort("key", "voter")
    pairs = once.with_columns(
        other=col("voter").shift(),
        is_same=col("key") == col("key").shift(),
        is_apart=col("chain") != col("chain").shift(),
        ahead=col("start").diff() / MICROSECONDS,
    ).filter("is_same")
    is_mostly_apart = col("is_apart").sum() >= pl.max_horizontal(_FEWEST_FLOWS, pl.len() / 2)
    found = pairs.group_by("voter", "other").agg(col("ahead").median(), is_off=is_mostly_apart)
    for voter, other, ahead, _ in found.filter("is_off").sort("voter", "other").rows():
        error = f"{abs(ahead):,.1f} s {'ahead of' if ahead > 0 else 'behind'}"
        yield ResultWarning(
            WarningType.CLOCK_SKEW,
            f"the clock of {voter} seems {error} that of {other}, "
            "so their flows were not joined; set it right, or raise --skew",
        )
