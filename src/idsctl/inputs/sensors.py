"""Host context for logs and tables: finding which file continues which, and following each sensor.

Where a log begins and ends is known only once it has been read, so all are read before any flow
is handed on.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from operator import attrgetter

import numpy as np
import pyarrow as pa

from idsctl.artifacts.spool import Spool
from idsctl.artifacts.totals import Totals
from idsctl.flows.context.batches import Waiting
from idsctl.flows.context.timeline import Timeline
from idsctl.flows.context.windows import LONGEST_SPAN
from idsctl.flows.timing import MICROSECONDS
from idsctl.inputs.source import APART, Source, likeness
from idsctl.progress import Progress

_LATEST = 600 * MICROSECONDS
"""How long after its end a sensor may log a flow, and so how far a log may reach into the last."""


class _Log:
    def __init__(self, source: Source, batches: Iterable[Waiting]) -> None:
        self.name, self.layout = source.name, source.origin.layout
        self.batches = deque(batches)
        ends = np.concatenate([np.zeros(0, int), *(each.some_ends for each in self.batches)])
        self.has_times = bool(len(ends))
        self.first, self.middle, self.last = map(
            int, np.quantile(ends if len(ends) else [0], [0, 0.5, 1])
        )

    def continues(self, other: "_Log") -> bool:
        is_near = self.first >= other.last - _LATEST and self.middle > other.last
        return bool(is_near and self.layout == other.layout)

    def hand_on(self) -> Iterator[pa.RecordBatch]:
        while self.batches:
            yield self.batches.popleft().completed()


def in_context(
    sources: list[Source], totals: Totals, progress: Progress
) -> Iterator[Iterator[pa.RecordBatch]]:
    """Yield each source's flows with their context, in the order of the sources and their rows."""
    spool, count = Spool(), 0

    def put_by(flows: pa.RecordBatch) -> Waiting:
        nonlocal count
        count += len(flows)
        progress("Reading logs", count, None)
        return Waiting(flows, spool)

    logs = [_Log(source, map(put_by, source.batches(totals))) for source in sources]
    for sensor in _sensors([log for log in logs if log.has_times], totals):
        timeline = Timeline()
        for log in sensor:
            for batch in log.batches:
                timeline.add(batch)
        timeline.measure()
        totals.notes += timeline.notes(sensor[0].name)
    return (log.hand_on() for log in logs)


def _sensors(logs: list[_Log], totals: Totals) -> list[list[_Log]]:
    """Of several logs that one might continue, it goes with that whose name is most like it."""
    sensors: list[list[_Log]] = []
    recent: list[list[_Log]] = []
    for log in sorted(logs, key=attrgetter("middle", "name")):
        recent = [each for each in recent if log.first - each[-1].last < LONGEST_SPAN]
        ended = [each for each in recent if log.continues(each[-1])]
        if ended:
            max(ended, key=lambda each: likeness(each[-1].name, log.name)).append(log)
            continue
        if any(log.first <= each[-1].last for each in recent):
            totals.notes.append(f"{log.name}: {APART}")
        sensors.append([log])
        recent.append(sensors[-1])
    return sensors
