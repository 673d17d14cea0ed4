"""Where a capture's ended flows wait for their context: an open flow may have ended before them."""

from collections import deque
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from idsctl.arrays import Array
from idsctl.artifacts.spool import Spool
from idsctl.flows.context.batches import Waiting, pages_of
from idsctl.flows.context.events import events_of
from idsctl.flows.context.history import History, are_in_doubt
from idsctl.flows.context.timeline import Timeline
from idsctl.flows.timing import END_OF_TIME


class WaitingRoom:
    """Flows leave in the order in which they came. Times are in microseconds."""

    def __init__(self, seed: int, past: Array | None) -> None:
        """Given the events of the past, even if there are none, it keeps a history."""
        self.timeline, self._spool, self._queue = Timeline(), Spool(), deque[Waiting]()
        self._seed = seed
        self._history = None if past is None else History(past)
        if past is not None:
            self.timeline.recall(pages_of(past, self._spool))

    @property
    def earliest(self) -> int:
        """The first end among those that wait."""
        ends = (int(batch.some_ends[0]) for batch in self._queue if len(batch.some_ends))
        return min(ends, default=END_OF_TIME)

    def add(self, flows: pa.RecordBatch, latest: int = END_OF_TIME) -> None:
        """A flow that claims to end after `latest` counts as ending then."""
        events = events_of(flows, self._seed)
        events["end"] = np.minimum(events["end"], latest)
        self._queue.append(Waiting(flows, events, self._spool))
        self.timeline.add(self._queue[-1])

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

    def release_sure(
        self, still_open: pa.RecordBatch, latest: int, in_doubt: list[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        """All leave whose context is sure, although more packets may come from `latest` on."""
        open_events = events_of(still_open, self._seed)
        self.timeline.measure()
        while self._queue:
            flows = self._queue.popleft().completed()
            events, stays = events_of(flows, self._seed), np.zeros(len(flows), bool)
            stays[events["row"]] = are_in_doubt(events, open_events) | (events["end"] >= latest)
            if self._history:
                self._history.add(events[~stays[events["row"]]])
            in_doubt.append(flows.filter(stays))
            yield flows.filter(~stays)

    def history(self, time: int) -> Array:
        return (self._history or History()).needed_from(time)
