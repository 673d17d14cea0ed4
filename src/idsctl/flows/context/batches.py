"""A batch of flows that waits for its context, which comes in pieces as time reaches its rows."""

import numpy as np
import pyarrow as pa

from idsctl.arrays import Array
from idsctl.artifacts.spool import Kept, Spool
from idsctl.flows.columns import ACTIONS, with_context
from idsctl.flows.context.windows import MEASURES

_PAGE_EVENTS = 2048
_SAMPLED_ENDS = 65

Pages = list[tuple[int, Kept[Array]]]


def pages_of(events: Array, spool: Spool) -> Pages:
    """Events in order of end, a few at a time, each with the first end among them."""
    return [
        (int(events["end"][first]), spool.keep(events[first : first + _PAGE_EVENTS].copy()))
        for first in range(0, len(events), _PAGE_EVENTS)
    ]


def some_ends(events: Array) -> Array:
    """Evenly spread over events that are in order, with the first and the last."""
    places = np.linspace(0, len(events) - 1, min(len(events), _SAMPLED_ENDS), dtype=int)
    ends: Array = events["end"][places]
    return ends


class Waiting:
    def __init__(self, flows: pa.RecordBatch, events: Array, spool: Spool) -> None:
        self.unmeasured = len(events)
        self.some_ends = some_ends(events)
        self.pages = pages_of(events, spool)
        self._flows = spool.keep(flows)
        self._spool = spool
        self._pieces: list[tuple[Kept[Array], ...]] = []
        self._overruling: list[tuple[Kept[Array], ...]] = []

    @property
    def flows(self) -> pa.RecordBatch:
        return self._flows.get()

    def receive(self, rows: Array, measures: Array, actions: Array) -> None:
        self._pieces.append(tuple(map(self._spool.keep, (rows, measures, actions))))
        self.unmeasured -= len(rows)

    def overrule(self, rows: Array, measures: Array, actions: Array) -> None:
        """Give rows this context, whatever they receive."""
        self._overruling.append(tuple(map(self._spool.keep, (rows, measures, actions))))

    def completed(self) -> pa.RecordBatch:
        flows = self.flows
        measures = np.full((len(MEASURES), len(flows)), np.nan, np.float32)
        actions = np.zeros(len(flows), np.uint64)
        for piece in self._pieces + self._overruling:
            rows, measured, acted = (each.get() for each in piece)
            measures[:, rows], actions[rows] = measured.T, acted
        schema = with_context(flows.schema)
        columns = dict(zip([*MEASURES, ACTIONS.name], [*measures, actions], strict=True))
        *others, label = flows.columns
        added = [pa.array(columns[n], from_pandas=True) for n in schema.names[len(others) : -1]]
        return pa.RecordBatch.from_arrays([*others, *added, label], schema=schema)
