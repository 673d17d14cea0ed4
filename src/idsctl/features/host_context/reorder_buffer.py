"""Where a capture's ended flows wait for their context: an open flow may have ended before them."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.features.host_context.events import EVENT, events_of, sort_by_end
from idsctl.features.host_context.history import (
    ESTIMATE,
    OPEN_FLOW_COLUMNS,
    ContextEstimates,
    ContextHistory,
    OpenFlowDependencies,
    estimates_of,
)
from idsctl.features.host_context.sorter import EventTimeSorter, PendingBatch, pages_of
from idsctl.files.spill import Spool
from idsctl.flows.time import END_OF_TIME


class ReorderBuffer:
    """Holds a capture's ended flows until their context is known.

    Flows leave in the order in which they came. Times are in microseconds.
    """

    def __init__(
        self, seed: int, history_events: Iterable[Array] | None, estimates: Array | None = None
    ) -> None:
        """Given `history_events`, even if there are none, it keeps a history for a later run."""
        self.sorter, self._spool, self._queue = EventTimeSorter(), Spool(), deque[PendingBatch]()
        self._seed = seed
        self._history = None if history_events is None else ContextHistory()
        self._estimates = ContextEstimates(
            np.zeros(0, ESTIMATE) if estimates is None else estimates
        )
        self._open: list[PendingBatch] = []
        self._open_events = [np.zeros(0, EVENT)]
        self.held_back: list[pa.RecordBatch] = []
        """The flows that `release_final` has kept back."""
        for events in history_events or ():
            self._add_to_history(events)
            self.sorter.add_history(pages_of(events, self._spool))

    @property
    def earliest(self) -> int:
        """The earliest end among the waiting flows."""
        ends = (int(batch.sample_ends[0]) for batch in self._queue if len(batch.sample_ends))
        return min(ends, default=END_OF_TIME)

    def add(self, flows: pa.RecordBatch, latest: int = END_OF_TIME) -> None:
        """Add ended flows. One that claims to end after `latest` counts as ending then."""
        events = events_of(flows, self._seed)
        events["end"] = np.minimum(events["end"], latest)
        self._queue.append(self._enter(flows, events))

    def add_open(self, flows: pa.RecordBatch) -> None:
        """Add open flows, for `release_final`. They count as if they had seen their last packet."""
        self._open_events.append(events := events_of(flows, self._seed))
        self._open.append(self._enter(flows.select(OPEN_FLOW_COLUMNS), events))

    def release(
        self, watermark: int = END_OF_TIME, open_flows: pa.RecordBatch | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield, with their context, the batches whose flows all ended before the watermark.

        Given the open flows, it yields all batches, as if those had seen their last packet.
        """
        self.sorter.compute(watermark)
        if open_flows is not None and any(batch.missing_context for batch in self._queue):
            self.sorter.compute_provisionally(
                pages_of(events_of(open_flows, self._seed), self._spool)
            )
        while self._queue and not self._queue[0].missing_context:
            flows = self._queue.popleft().completed()
            if self._history:
                self._history.add(events_of(flows, self._seed))
            yield flows

    def release_final(self, latest: int) -> Iterator[pa.RecordBatch]:
        """Yield the flows whose context is final, although packets may come from `latest` on.

        The others go to `held_back`. If they are too many, those of the busiest hosts leave as
        well.
        """
        dependencies = OpenFlowDependencies(sort_by_end(np.concatenate(self._open_events)), latest)
        self._open_events.clear()
        dependencies.limit(events_of(batch.flows, self._seed) for batch in self._queue)
        self.sorter.compute()
        self.sorter.clear()
        while self._queue:
            flows = self._queue.popleft().completed()
            events, stays = events_of(flows, self._seed), np.zeros(len(flows), bool)
            stays[events["row"]] = dependencies.contains(events)
            self._add_to_history(events[~stays[events["row"]]])
            self.held_back.append(flows.filter(stays))
            yield flows.filter(~stays)

    def state_from(self, time: int) -> tuple[Array, Array]:
        """Return what a later run needs for the flows that end from `time` on: the history, and
        estimates for the pending flows that would look back beyond its beginning."""
        self.sorter.clear()
        max_events = 2 * self.sorter.capacity
        history = (self._history or ContextHistory()).needed_from(time, max_events)
        is_truncated = len(history) == max_events
        until = max(
            self._estimates.until, int(history["end"][max_events // 2]) if is_truncated else 0
        )
        pending = chain(self.held_back, (batch.completed() for batch in self._open))
        return history, estimates_of(pending if until else (), until)

    def _enter(self, flows: pa.RecordBatch, events: Array) -> PendingBatch:
        batch = PendingBatch(flows, events, self._spool)
        if self._estimates:
            batch.override(*self._estimates.find(flows))
        self.sorter.add(batch)
        return batch

    def _add_to_history(self, events: Array) -> None:
        if self._history:
            self._history.add(events)
