"""Some sources, and all that is done to their flows where they are read: here, or on a worker."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from idsctl.arrays import Sums
from idsctl.artifacts.totals import Totals
from idsctl.flows.columns import allows_context, by_name, has_actions
from idsctl.flows.labels import class_name, with_labels
from idsctl.flows.origin import UNKNOWN_LAYOUT
from idsctl.inputs.reading import Reading
from idsctl.inputs.rules import Rules
from idsctl.inputs.source import Source
from idsctl.progress import Progress

Batches = Iterator[pa.RecordBatch]
Handler = Callable[[Batches, str, Sums], Batches]
"""Given one source's flows and its name. What it yields must have their column `label`."""
FLOWS = "flows"


@dataclass(frozen=True)
class Treatment:
    reading: Reading
    schema: pa.Schema
    rules: Rules | None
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
    sources: list[Source], treat: Treatment, totals: Totals, sums: Sums, progress: Progress
) -> Iterator[Batches]:
    """Yield each source's batches. They must be used up before the next are asked for."""
    if waiting := [source for source in sources if waits(source, treat.reading)]:
        from idsctl.inputs.sensors import in_context  # numba is slow to import.

        of_each_log = in_context(waiting, treat.reading, totals, progress)

    def treated(source: Source) -> Batches:
        listed, before = len(totals.flows_by_input), sums[FLOWS]
        batches = next(of_each_log) if source in waiting else source.batches(totals)
        yield from treat(batches, source.name, sums)
        if len(totals.flows_by_input) == listed:
            totals.list_input(sums[FLOWS] - before)

    return map(treated, sources)


def waits(source: Source, reading: Reading) -> bool:
    """Whether its flows depend on other sources', from the same sensor."""
    return source.awaits_context or awaits_actions(source, reading)


def awaits_actions(source: Source, reading: Reading) -> bool:
    is_known = source.origin.layout != UNKNOWN_LAYOUT and allows_context(source.schema)
    return reading.actions and is_known and not has_actions(source.schema)
