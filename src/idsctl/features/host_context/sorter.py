"""Computing one sensor's host context in order of flow end, whatever order the flows came in.

It is an external merge sort: a page of a batch's events is fetched when time reaches it, so few are
in memory at once.
"""

import copy
import heapq
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, run_starts
from idsctl.diagnostics.warnings import ResultWarning, WarningType
from idsctl.features.host_context.events import EVENT, sort_by_end
from idsctl.features.host_context.windows import FEATURES, LONG_WINDOW, SlidingWindows
from idsctl.files.spill import SpillHandle, Spool
from idsctl.flows.columns import ACTIONS, with_context
from idsctl.flows.time import END_OF_TIME, MICROSECONDS

_PAGE_EVENTS = 2048
_PAGES_AT_ONCE = 32
_END_SAMPLES = 65

Pages = list[tuple[int, SpillHandle[Array]]]


def pages_of(events: Array, spool: Spool) -> Pages:
    """Spool sorted events in pages, each listed with its first end."""
    return [
        (int(events["end"][first]), spool.keep(events[first : first + _PAGE_EVENTS].copy()))
        for first in range(0, len(events), _PAGE_EVENTS)
    ]


def sample_ends(events: Array) -> Array:
    """Return evenly spread ends of sorted events, with the first and the last."""
    places = np.linspace(0, len(events) - 1, min(len(events), _END_SAMPLES), dtype=int)
    ends: Array = events["end"][places]
    return ends


class PendingBatch:
    """A batch of flows that waits for its context, which comes as time reaches its rows."""

    def __init__(self, flows: pa.RecordBatch, events: Array, spool: Spool) -> None:
        self.missing_context = len(events)
        self.sample_ends = sample_ends(events)
        self.pages = pages_of(events, spool)
        self._flows = spool.keep(flows)
        self._spool = spool
        self._results: list[tuple[SpillHandle[Array], ...]] = []
        self._overrides: list[tuple[SpillHandle[Array], ...]] = []

    @property
    def flows(self) -> pa.RecordBatch:
        """The flows without their context, read back from the spool."""
        return self._flows.get()

    def receive(self, rows: Array, features: Array, actions: Array) -> None:
        """Store the context of some rows."""
        self._results.append(tuple(map(self._spool.keep, (rows, features, actions))))
        self.missing_context -= len(rows)

    def override(self, rows: Array, features: Array, actions: Array) -> None:
        """Give rows this context, whatever they receive."""
        self._overrides.append(tuple(map(self._spool.keep, (rows, features, actions))))

    def completed(self) -> pa.RecordBatch:
        """Return the flows with their context columns."""
        flows = self.flows
        features = np.full((len(FEATURES), len(flows)), np.nan, np.float32)
        actions = np.zeros(len(flows), np.uint64)
        for result in self._results + self._overrides:
            rows, values, tokens = (each.get() for each in result)
            features[:, rows], actions[rows] = values.T, tokens
        schema = with_context(flows.schema)
        columns = dict(zip([*FEATURES, ACTIONS.name], [*features, actions], strict=True))
        *others, label = flows.columns
        added = [pa.array(columns[n], from_pandas=True) for n in schema.names[len(others) : -1]]
        return pa.RecordBatch.from_arrays([*others, *added, label], schema=schema)


class EventTimeSorter:
    """Feeds the events of pending batches to the sliding windows in order of their end."""

    def __init__(self) -> None:
        self._windows = SlidingWindows()
        self._pages: list[tuple[int, int, int, SpillHandle[Array]]] = []  # A heap.
        self._fetched = np.zeros(0, EVENT)
        self._unfinished: dict[int, PendingBatch] = {}
        self._batches = self._watermark = 0

    @property
    def capacity(self) -> int:
        """How many flows fit in the long window."""
        return self._windows.capacity

    def clear(self) -> None:
        """Empty the windows, which gives their memory back."""
        self._windows.clear()

    def add(self, batch: PendingBatch) -> None:
        """Add a batch whose flows need context."""
        self.add_history(batch.pages)
        if batch.pages:
            self._unfinished[self._batches], batch.pages = batch, []

    def add_history(self, pages: Pages) -> None:
        """Add events that count in the context of others, but need none themselves."""
        self._batches += 1
        for index, (first_end, page) in enumerate(pages):
            heapq.heappush(self._pages, (first_end, self._batches, index, page))

    def compute(self, watermark: int = END_OF_TIME) -> None:
        """Give flows their context, on the promise that none to come ends before `watermark`."""
        for _ in self.compute_in_steps(watermark):
            pass

    def compute_in_steps(self, watermark: int = END_OF_TIME) -> Iterator[int]:
        """Do as `compute` step by step, yielding how many flows each step took."""
        has_rewound, self._watermark = watermark < self._watermark - LONG_WINDOW, watermark
        for events in self._events_before(END_OF_TIME if has_rewound else watermark):
            self._deliver(events, *self._windows.compute(events))
            yield len(events)
        if has_rewound:
            self._windows.clear()

    def compute_provisionally(self, open_flows: Pages) -> None:
        """Give every flow its context now, as if the open ones had seen their last packet."""
        trial = copy.copy(self)
        trial._windows, trial._pages = copy.deepcopy(self._windows), [*self._pages]
        trial.add_history(open_flows)
        trial.compute()  # This empties `_unfinished`, which the two share.

    def warnings(self, name: str) -> Iterator[ResultWarning]:
        """Yield a warning if the traffic was too busy for the long window."""
        if self._windows.shortest_span < LONG_WINDOW:
            yield ResultWarning(
                WarningType.SHORT_CONTEXT,
                f"{name}: too busy for host context to look back 15 minutes; "
                f"at worst it saw {self._windows.shortest_span / MICROSECONDS:.1f} s",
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
            events = sort_by_end(np.concatenate(fetched))
            ready, self._fetched = np.split(events, [np.searchsorted(events["end"], reached)])
            yield ready

    def _deliver(self, events: Array, features: Array, actions: Array) -> None:
        order = np.argsort(events["batch"], kind="stable")
        for own in np.split(order, run_starts(events["batch"][order]))[1:]:
            number = events["batch"][own[0]]
            if batch := self._unfinished.get(number):
                batch.receive(events["row"][own], features.take(own, axis=0), actions[own])
                if not batch.missing_context:
                    del self._unfinished[number]
