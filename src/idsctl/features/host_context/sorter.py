"""A batch of flows that waits for its context, which comes in pieces as time reaches its rows.

One sensor's flows, given their context in order of end, whatever order they came in.

It is a merge sort: a page of a batch's events is fetched when time reaches it. So few are in
memory at once.
"""

import copy
import heapq
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, run_starts
from idsctl.diagnostics.warnings import ResultWarning, WarningType
from idsctl.features.host_context.events import EVENT, in_order
from idsctl.features.host_context.windows import LONGEST_SPAN, MEASURES, Windows
from idsctl.files.spill import SpillHandle, Spool
from idsctl.flows.columns import ACTIONS, with_context
from idsctl.flows.time import END_OF_TIME, MICROSECONDS

_PAGE_EVENTS = 2048
_SAMPLED_ENDS = 65

Pages = list[tuple[int, SpillHandle[Array]]]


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


class PendingBatch:
    def __init__(self, flows: pa.RecordBatch, events: Array, spool: Spool) -> None:
        self.unmeasured = len(events)
        self.some_ends = some_ends(events)
        self.pages = pages_of(events, spool)
        self._flows = spool.keep(flows)
        self._spool = spool
        self._pieces: list[tuple[SpillHandle[Array], ...]] = []
        self._overruling: list[tuple[SpillHandle[Array], ...]] = []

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


_PAGES_AT_ONCE = 32


class EventTimeSorter:
    def __init__(self) -> None:
        self._windows = Windows()
        self._pages: list[tuple[int, int, int, SpillHandle[Array]]] = []  # A heap.
        self._fetched = np.zeros(0, EVENT)
        self._unfinished: dict[int, PendingBatch] = {}
        self._batches = self._settled = 0

    @property
    def capacity(self) -> int:
        return self._windows.capacity

    def forget(self) -> None:
        """Empty the windows, which gives their memory back."""
        self._windows.forget()

    def add(self, batch: PendingBatch) -> None:
        self.recall(batch.pages)
        if batch.pages:
            self._unfinished[self._batches], batch.pages = batch, []

    def recall(self, pages: Pages) -> None:
        """Count flows that want no context themselves."""
        self._batches += 1
        for index, (first_end, page) in enumerate(pages):
            heapq.heappush(self._pages, (first_end, self._batches, index, page))

    def measure(self, settled: int = END_OF_TIME) -> None:
        """Give flows their context, on the promise that none to come ends before `settled`."""
        for _ in self.measuring(settled):
            pass

    def measuring(self, settled: int = END_OF_TIME) -> Iterator[int]:
        """The same step by step, yielding how many flows each took."""
        has_turned_back, self._settled = settled < self._settled - LONGEST_SPAN, settled
        for events in self._events_before(END_OF_TIME if has_turned_back else settled):
            self._deliver(events, *self._windows.measure(events))
            yield len(events)
        if has_turned_back:
            self._windows.forget()

    def guess(self, still_open: Pages) -> None:
        """Give every flow its context now, as if the open ones had seen their last packet."""
        trial = copy.copy(self)
        trial._windows, trial._pages = copy.deepcopy(self._windows), [*self._pages]
        trial.recall(still_open)
        trial.measure()  # This empties `_unfinished`, which the two share.

    def warnings(self, name: str) -> Iterator[ResultWarning]:
        if self._windows.reach < LONGEST_SPAN:
            yield ResultWarning(
                WarningType.SHORT_CONTEXT,
                f"{name}: too busy for host context to look back 15 minutes; "
                f"at worst it saw {self._windows.reach / MICROSECONDS:.1f} s",
            )

    def _events_before(self, until: int) -> Iterator[Array]:
        pages, reached = self._pages, None
        while reached != until:
            fetched = [self._fetched]
            while pages and pages[0][0] < until and len(fetched) <= _PAGES_AT_ONCE:
                _, batch, _, page = heapq.heappop(pages)
                fetched.append(page.get().copy())
                fetched[-1]["batch"] = batch
            reached = min(until, pages[0][0]) if pages else until
            events = in_order(np.concatenate(fetched))
            ready, self._fetched = np.split(events, [np.searchsorted(events["end"], reached)])
            yield ready

    def _deliver(self, events: Array, measures: Array, actions: Array) -> None:
        order = np.argsort(events["batch"], kind="stable")
        for own in np.split(order, run_starts(events["batch"][order]))[1:]:
            number = events["batch"][own[0]]
            if batch := self._unfinished.get(number):
                batch.receive(events["row"][own], measures.take(own, axis=0), actions[own])
                if not batch.unmeasured:
                    del self._unfinished[number]
