"""Counters that summaries share: flows by class, and the time that they span."""

from collections import Counter
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from idsctl.flows.time import start_times


class ClassCounts:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def add(self, names: pa.Array) -> None:
        found = pc.value_counts(names.drop_null()).to_pylist()
        self._counts.update({each["values"]: each["counts"] for each in found})

    def largest_first(self) -> dict[str, int]:
        return dict(sorted(self._counts.items(), key=lambda item: (-item[1], item[0])))


class Period:
    """From the first flow's start to the last one's, if the flows have times."""

    def __init__(self) -> None:
        self.first: datetime | None = None
        self.last: datetime | None = None

    def add(self, flows: pa.RecordBatch) -> None:
        if (starts := start_times(flows)) is None:
            return
        try:
            found = pc.min_max(starts).as_py().values()
        except OverflowError:  # A wild time, beyond the year 9999, has no place in a period.
            return
        if times := [time for time in (self.first, self.last, *found) if time]:
            self.first, self.last = min(times), max(times)
