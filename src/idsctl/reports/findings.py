"""What a stream of verdicts amounts to: how many attacks, of which classes, between whom."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from idsctl.arrays import Array
from idsctl.flows.columns import has_addresses
from idsctl.flows.groups import FlowCounts
from idsctl.flows.timing import start_times

_MOST_PAIRS = 20
_ENDS = ("src_ip", "dst_ip")


@dataclass(frozen=True)
class Pair:
    """The flows of one predicted class from one address to another."""

    predicted: str
    src_ip: str | None
    dst_ip: str | None
    flows: int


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


class Pairs:
    """Counts flows by their addresses, if they have any, and by some other columns."""

    def __init__(self, *keys: str) -> None:
        self._keys = keys
        self._counts = FlowCounts([*keys, *_ENDS])

    def add(self, flows: pa.RecordBatch, rows: Array, others: pa.RecordBatch) -> None:
        """Count those rows of `flows`. `others` has the other columns, for just those."""
        is_known, unknown = has_addresses(flows.schema), pa.nulls(len(rows))
        ends = {end: flows[end].take(rows) if is_known else unknown for end in _ENDS}
        self._counts.add(pa.record_batch({key: others[key] for key in self._keys} | ends))

    def busiest(self) -> list[dict[str, Any]]:
        order = [("flows", "descending"), *((key, "ascending") for key in (*self._keys, *_ENDS))]
        counts = self._counts.table()
        if not len(counts):
            return []
        top = pc.select_k_unstable(counts, _MOST_PAIRS, order)
        rows: list[dict[str, Any]] = counts.take(top).to_pylist()
        return rows
