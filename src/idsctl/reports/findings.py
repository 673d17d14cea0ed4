"""What a stream of verdicts amounts to: how many attacks, of which classes, between whom."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from idsctl.arrays import is_text

_MOST_PAIRS = 20
_ENDS = ("src_ip", "dst_ip")
_UNMERGED_ROWS = 200_000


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
        if "start" not in flows.column_names or not pa.types.is_timestamp(flows["start"].type):
            return
        starts = flows["start"].cast(pa.timestamp("us", "UTC"), safe=False)
        try:
            found = pc.min_max(starts).as_py().values()
        except OverflowError:  # A wild time, beyond the year 9999, has no place in a period.
            return
        if times := [time for time in (self.first, self.last, *found) if time]:
            self.first, self.last = min(times), max(times)


class Pairs:
    """Counts attack flows by class and addresses, if the flows have addresses."""

    def __init__(self) -> None:
        self._parts: list[pa.Table] = []
        self._merge_at = _UNMERGED_ROWS

    def add(self, attacks: pa.RecordBatch) -> None:
        text = {field.name for field in attacks.schema if is_text(field.type)}
        if not {*_ENDS} <= text or not len(attacks):
            return
        keys = {name: attacks[name] for name in ("predicted", *_ENDS)}
        self._parts.append(pa.table(keys | {"flows": pa.repeat(1, len(attacks))}))
        if sum(map(len, self._parts)) > self._merge_at:
            self._parts = [self._merged()]
            self._merge_at = 2 * len(self._parts[0]) + _UNMERGED_ROWS

    def busiest(self) -> list[Pair]:
        if not self._parts:
            return []
        order = [("flows", "descending"), *((name, "ascending") for name in ("predicted", *_ENDS))]
        merged = self._merged()
        top = merged.take(pc.select_k_unstable(merged, _MOST_PAIRS, order))
        return [Pair(**row) for row in top.to_pylist()]

    def _merged(self) -> pa.Table:
        groups = pa.concat_tables(self._parts).group_by(["predicted", *_ENDS])
        return groups.aggregate([("flows", "sum")]).rename_columns({"flows_sum": "flows"})
