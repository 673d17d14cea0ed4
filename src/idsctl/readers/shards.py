"""Some sources, and all that is done to their flows where they are read: here, or on a worker."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from idsctl._internal.arrays import Sums
from idsctl.diagnostics.progress import Progress
from idsctl.diagnostics.stats import RunStats
from idsctl.flows.columns import allows_context, by_name, has_actions
from idsctl.flows.labels import class_name, with_labels
from idsctl.flows.origin import UNKNOWN_LAYOUT
from idsctl.readers.label_rules import LabelRules
from idsctl.readers.options import ReadOptions
from idsctl.readers.source import Source

Batches = Iterator[pa.RecordBatch]
Handler = Callable[[Batches, str, Sums], Batches]
"""Given one source's flows and its name. What it yields must have their column `label`."""
FLOWS = "flows"


@dataclass(frozen=True)
class Treatment:
    reading: ReadOptions
    schema: pa.Schema
    rules: LabelRules | None
    handle: Handler | None

    def __call__(self, batches: Batches, name: str, sums: Sums) -> Batches:
        flows = (self._labelled(self._conformed(each), sums) for each in batches if len(each))
        return self.handle(flows, name, sums) if self.handle else flows

    def _conformed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if batch.schema == self.schema:
            return batch
        return by_name(batch, self.schema.names).cast(self.schema, safe=False)

    def _labelled(self, batch: pa.RecordBatch, sums: Sums) -> pa.RecordBatch:
        sums[FLOWS] += len(batch)
        if self.rules:
            return with_labels(batch, self.rules.label(batch, sums))
        if self.reading.label is None:
            return batch
        name = class_name(self.reading.label, self.reading.benign)
        return with_labels(batch, pa.repeat(pa.scalar(name, pa.string()), len(batch)))


def read_lot(
    sources: list[Source], treat: Treatment, stats: RunStats, sums: Sums, progress: Progress
) -> Iterator[Batches]:
    """Yield each source's batches. They must be used up before the next are asked for."""
    if waiting := [source for source in sources if waits(source, treat.reading)]:
        from idsctl.readers.log_context import add_host_context  # numba is slow to import.

        of_each_log = add_host_context(waiting, treat.reading, stats, progress)

    def treated(source: Source) -> Batches:
        listed, before = len(stats.flows_by_input), sums[FLOWS]
        batches = next(of_each_log) if source in waiting else source.batches(stats)
        yield from treat(batches, source.name, sums)
        if len(stats.flows_by_input) == listed:
            stats.list_input(sums[FLOWS] - before)

    return map(treated, sources)


def waits(source: Source, reading: ReadOptions) -> bool:
    """Whether its flows depend on other sources', from the same sensor."""
    return source.awaits_context or awaits_actions(source, reading)


def awaits_actions(source: Source, reading: ReadOptions) -> bool:
    is_known = source.origin.layout != UNKNOWN_LAYOUT and allows_context(source.schema)
    return reading.actions and is_known and not has_actions(source.schema)
