"""Host context for logs and tables: finding which file continues which, and following each sensor.

Where a log begins and ends is known only once it has been read, so all are read before any flow
is handed on.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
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
_SAMPLES_PER_STRAY = 64


class _Log:
    def __init__(self, source: Source, batches: Iterable[Waiting]) -> None:
        self.name, self.layout = source.name, source.origin.layout
        self.batches = deque(batches)
        ends = np.concatenate([np.zeros(0, int), *(each.some_ends for each in self.batches)])
        self.has_times = bool(len(ends))
        ends = np.sort(ends) if len(ends) else np.zeros(1, int)
        strays = (len(ends) + _SAMPLES_PER_STRAY // 2) // _SAMPLES_PER_STRAY
        self.first, self.middle, self.last = ends[[strays, len(ends) // 2, -1 - strays]]
        """Of the times at which its flows ended, with the outermost taken for strays."""
        self.earliest, self.latest = ends[[0, -1]]
        self.sensor = self
        """The first log of its sensor, which keeps the number that they share as an input."""
        self.number: int | None = None

    def continues(self, other: "_Log") -> bool:
        is_near = self.first >= other.last - _LATEST and self.middle > other.last
        return bool(is_near and self.layout == other.layout)

    def hand_on(self, totals: Totals) -> Iterator[pa.RecordBatch]:
        count = 0
        while self.batches:
            flows = self.batches.popleft().completed()
            count += len(flows)
            yield flows
        self.sensor.number = totals.list_input(count, self.sensor.number)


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

    of_each = [
        [_Log(source, map(put_by, batches)) for batches in _inputs(source, totals, spool)]
        for source in sources
    ]
    logs = [*chain.from_iterable(of_each)]
    for sensor in _sensors([log for log in logs if log.has_times], totals):
        timeline = Timeline()
        for log in sensor:
            log.sensor = sensor[0]
            for batch in log.batches:
                timeline.add(batch)
        timeline.measure()
        totals.notes += timeline.notes(sensor[0].name)
    return (chain.from_iterable(log.hand_on(totals) for log in own) for own in of_each)


def _inputs(source: Source, totals: Totals, spool: Spool) -> Iterator[Iterable[pa.RecordBatch]]:
    """Prepared flows are parted into the inputs that they came from, unless rows have changed."""
    listed = len(totals.flows_by_input)
    if source.awaits_context:  # Only a single log or table does.
        yield source.batches(totals)
        return
    kept = [(len(batch), spool.keep(batch)) for batch in source.batches(totals)]
    firsts = np.cumsum([0, *(size for size, _ in kept)])
    ends = np.cumsum([0, *(size for _, size in totals.flows_by_input[listed:])])
    del totals.flows_by_input[listed:]  # Each is listed again as it is handed on.
    for begin, end in pairwise(ends if ends[-1] == firsts[-1] else [0, firsts[-1]]):
        yield (
            batch.get()[max(0, begin - first) : end - first]
            for first, (size, batch) in zip(firsts, kept, strict=False)
            if begin < first + size and first < end
        )


def _sensors(logs: list[_Log], totals: Totals) -> list[list[_Log]]:
    """Of several logs that one might continue, it goes with that whose name is most like it."""
    sensors: list[list[_Log]] = []
    recent: list[list[_Log]] = []
    for log in sorted(logs, key=attrgetter("middle", "name")):
        recent = [each for each in recent if log.earliest - each[-1].latest < LONGEST_SPAN]
        ended = [each for each in recent if log.continues(each[-1])]
        if ended:
            max(ended, key=lambda each: likeness(each[-1].name, log.name)).append(log)
            continue
        if any(log.first <= each[-1].last for each in recent):
            totals.notes.append(f"{log.name}: {APART}")
        sensors.append([log])
        recent.append(sensors[-1])
    return sensors
