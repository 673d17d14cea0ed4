"""Where a capture's ended flows wait for their context: an open flow may have ended before them."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.features.host_context.events import EVENT, events_of, in_order
from idsctl.features.host_context.history import (
    ESTIMATE,
    NEEDED_COLUMNS,
    ContextHistory,
    Doubts,
    Estimates,
    estimates_of,
)
from idsctl.features.host_context.sorter import EventTimeSorter, PendingBatch, pages_of
from idsctl.files.spill import Spool
from idsctl.flows.time import END_OF_TIME


class ReorderBuffer:
    """Flows leave in the order in which they came. Times are in microseconds."""

    def __init__(
        self, seed: int, past: Iterable[Array] | None, estimates: Array | None = None
    ) -> None:
        """Given the events of the past, even if there are none, it keeps a history."""
        self.timeline, self._spool, self._queue = EventTimeSorter(), Spool(), deque[PendingBatch]()
        self._seed = seed
        self._history = None if past is None else ContextHistory()
        self._estimates = Estimates(np.zeros(0, ESTIMATE) if estimates is None else estimates)
        self._open: list[PendingBatch] = []
        self._open_events = [np.zeros(0, EVENT)]
        self.in_doubt: list[pa.RecordBatch] = []
        """The flows that `release_sure` has kept back."""
        for events in past or ():
            self._remember(events)
            self.timeline.recall(pages_of(events, self._spool))

    @property
    def earliest(self) -> int:
        """The first end among those that wait."""
        ends = (int(batch.some_ends[0]) for batch in self._queue if len(batch.some_ends))
        return min(ends, default=END_OF_TIME)

    def add(self, flows: pa.RecordBatch, latest: int = END_OF_TIME) -> None:
        """A flow that claims to end after `latest` counts as ending then."""
        events = events_of(flows, self._seed)
        events["end"] = np.minimum(events["end"], latest)
        self._queue.append(self._enter(flows, events))

    def add_open(self, flows: pa.RecordBatch) -> None:
        """For `release_sure`. They count as if they had seen their last packet."""
        self._open_events.append(events := events_of(flows, self._seed))
        self._open.append(self._enter(flows.select(NEEDED_COLUMNS), events))

    def release(
        self, settled: int = END_OF_TIME, still_open: pa.RecordBatch | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Given the open flows, all leave, as if those had seen their last packet."""
        self.timeline.measure(settled)
        if still_open is not None and any(batch.unmeasured for batch in self._queue):
            self.timeline.guess(pages_of(events_of(still_open, self._seed), self._spool))
        while self._queue and not self._queue[0].unmeasured:
            flows = self._queue.popleft().completed()
            if self._history:
                self._history.add(events_of(flows, self._seed))
            yield flows

    def release_sure(self, latest: int) -> Iterator[pa.RecordBatch]:
        """All leave whose context is sure, although more packets may come from `latest` on. If too
        many would stay, those of the busiest hosts leave as well."""
        doubts = Doubts(in_order(np.concatenate(self._open_events)), latest)
        self._open_events.clear()
        doubts.limit(events_of(batch.flows, self._seed) for batch in self._queue)
        self.timeline.measure()
        self.timeline.forget()
        while self._queue:
            flows = self._queue.popleft().completed()
            events, stays = events_of(flows, self._seed), np.zeros(len(flows), bool)
            stays[events["row"]] = doubts.contains(events)
            self._remember(events[~stays[events["row"]]])
            self.in_doubt.append(flows.filter(stays))
            yield flows.filter(~stays)

    def past(self, time: int) -> tuple[Array, Array]:
        """What a later run needs for the flows that end from that time on: the history, and
        estimates for the pending flows that would look back beyond its beginning."""
        self.timeline.forget()
        most = 2 * self.timeline.capacity
        history = (self._history or ContextHistory()).needed_from(time, most)
        is_cut = len(history) == most
        until = max(self._estimates.until, int(history["end"][most // 2]) if is_cut else 0)
        pending = chain(self.in_doubt, (batch.completed() for batch in self._open))
        return history, estimates_of(pending if until else (), until)

    def _enter(self, flows: pa.RecordBatch, events: Array) -> PendingBatch:
        batch = PendingBatch(flows, events, self._spool)
        if self._estimates:
            batch.overrule(*self._estimates.find(flows))
        self.timeline.add(batch)
        return batch

    def _remember(self, events: Array) -> None:
        if self._history:
            self._history.add(events)
