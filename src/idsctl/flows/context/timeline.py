"""One sensor's flows, given their context in order of end, whatever order they came in.

It is a merge sort: a page of a batch's events is fetched when time reaches it. So few are in
memory at once.
"""

import copy
import heapq
from collections.abc import Iterator

import numpy as np

from idsctl.arrays import Array, run_starts
from idsctl.artifacts.spool import Kept
from idsctl.artifacts.warnings import ResultWarning, WarningType
from idsctl.flows.context.batches import Pages, Waiting
from idsctl.flows.context.events import EVENT, in_order
from idsctl.flows.context.windows import LONGEST_SPAN, Windows
from idsctl.flows.timing import END_OF_TIME, MICROSECONDS

_PAGES_AT_ONCE = 32


class Timeline:
    def __init__(self) -> None:
        self._windows = Windows()
        self._pages: list[tuple[int, int, int, Kept[Array]]] = []  # A heap.
        self._fetched = np.zeros(0, EVENT)
        self._unfinished: dict[int, Waiting] = {}
        self._batches = self._settled = 0

    @property
    def capacity(self) -> int:
        return self._windows.capacity

    def forget(self) -> None:
        """Empty the windows, which gives their memory back."""
        self._windows.forget()

    def add(self, batch: Waiting) -> None:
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
