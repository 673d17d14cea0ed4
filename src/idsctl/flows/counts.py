"""Counting a stream of flows by some of their columns."""

import pyarrow as pa

_UNMERGED_ROWS = 200_000


class FlowCounts:
    """Counts flows by key columns. Memory grows with the distinct keys, not with the flows."""

    def __init__(self, keys: list[str]) -> None:
        self._keys = keys
        nothing = dict.fromkeys(keys, pa.nulls(0, pa.string())) | {"flows": pa.nulls(0, pa.int64())}
        self._parts = [pa.table(nothing)]
        self._merge_at = _UNMERGED_ROWS

    def add(self, flows: pa.RecordBatch) -> None:
        """Count a batch of flows. Their keys are taken as text."""
        keys = {name: flows[name].cast(pa.string()) for name in self._keys}
        self._parts.append(pa.table(keys | {"flows": pa.repeat(1, len(flows))}))
        if sum(map(len, self._parts)) > self._merge_at:
            self._parts = [self.table()]
            self._merge_at = 2 * len(self._parts[0]) + _UNMERGED_ROWS

    def table(self) -> pa.Table:
        """Return the distinct keys, with their counts in the column `flows`."""
        groups = pa.concat_tables(self._parts).group_by(self._keys)
        return groups.aggregate([("flows", "sum")]).rename_columns({"flows_sum": "flows"})
