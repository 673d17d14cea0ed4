"""One voter's name in several files: a copy, another hour's detections, or another sensor's."""

from collections import Counter

import numpy as np
import pyarrow as pa

from idsctl.arrays import Array, best_of_each, marks_of, run_lengths
from idsctl.detection.matching import Sightings
from idsctl.errors import InputError

PLACE = pa.field("place", pa.int64())
"""Counts rows through all the files."""
_TWINS_BY_CHANCE = 0.05
"""The share of a file's flows that another file of the same voter may seem to have seen too."""

Twins = Counter[tuple[int, int, str]]
"""By the numbers of two files and the voter's name."""


class Namesakes:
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

    def without_copies(self, seen: Sightings, detections: pa.RecordBatch) -> Sightings:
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
        has_label = marks_of(detections["label"].is_valid())[seen.row]
        return seen[best_of_each(np.cumsum(~is_copy), has_label.astype(int))]

    def twins(self, seen: Sightings, detections: pa.RecordBatch, skew: int) -> Twins:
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

    def _without_rereads(self, seen: Sightings, detections: pa.RecordBatch) -> Sightings:
        """Once its state is lost, a sensor reads its files again. A flow then has the same start
        but other context, and so perhaps another score. The most suspicious reading counts."""
        if not len(seen) or sum(self._are_incremental) < 2:
            return seen
        files = self._files_of(detections, seen.row)
        flows = np.cumsum((np.diff([seen.seats, seen.start], prepend=-1) != 0).any(axis=0))
        is_incremental = np.array(self._are_incremental)[files]
        best = best_of_each(flows, np.where(is_incremental, seen.suspicion, -1))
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
