"""Host context for logs and tables: finding which file continues which, and following each sensor.

Where a log begins and ends is known only once it has been read, so all are read before any flow
is handed on.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from operator import attrgetter

import numpy as np
import pyarrow as pa

from idsctl.arrays import Array
from idsctl.artifacts.spool import Spool
from idsctl.artifacts.totals import Totals
from idsctl.flows.context.batches import Waiting, pages_of
from idsctl.flows.context.events import events_of
from idsctl.flows.context.history import History
from idsctl.flows.context.timeline import Timeline
from idsctl.flows.context.windows import LONGEST_SPAN
from idsctl.flows.timing import MICROSECONDS
from idsctl.inputs.carry import DAY, LogRest, Reach
from idsctl.inputs.reading import Reading
from idsctl.inputs.source import APART, Source, likeness
from idsctl.progress import Progress, counter

_LATEST = 600 * MICROSECONDS
"""How long after its end a sensor may log a flow, and so how far a log may reach into the last."""
_SAMPLES_PER_STRAY = 64


class _Log:
    """It may stand for the rest that an earlier run has left, and then has no flows."""

    def __init__(self, of: Source | LogRest, batches: Iterable[Waiting] = ()) -> None:
        self.name, self.batches = of.name, deque(batches)
        self.rest = of if isinstance(of, LogRest) else None
        self.layout = of.layout if isinstance(of, LogRest) else of.origin.layout
        ends = np.concatenate([np.zeros(0, int), *(each.some_ends for each in self.batches)])
        self.has_times = bool(len(ends))
        self.reach = self.rest.reach if self.rest else _reach(ends)
        self.sensor = self
        """The first log of its sensor, which keeps the number that they share as an input."""
        self.number: int | None = None

    def continues(self, other: "_Log") -> bool:
        own, last = self.reach, other.reach.last
        return own.first >= last - _LATEST and own.middle > last and self.layout == other.layout

    def hand_on(self, totals: Totals, advance: Callable[[int], None]) -> Iterator[pa.RecordBatch]:
        count = 0
        while self.batches:
            flows = self.batches.popleft().completed()
            count += len(flows)
            advance(len(flows))
            yield flows
        self.sensor.number = totals.list_input(count, self.sensor.number)


def _reach(ends: Array) -> Reach:
    ends = np.sort(ends) if len(ends) else np.zeros(1, int)
    strays = (len(ends) + _SAMPLES_PER_STRAY // 2) // _SAMPLES_PER_STRAY
    return Reach(*ends[[0, strays, len(ends) // 2, -1 - strays, -1]].tolist())


def in_context(
    sources: list[Source], reading: Reading, totals: Totals, progress: Progress
) -> Iterator[Iterator[pa.RecordBatch]]:
    """Yield each source's flows with their context, in the order of the sources and their rows."""
    spool, carry = Spool(), reading.resuming.carry if reading.resuming else None

    def put_by(flows: pa.RecordBatch) -> Waiting:
        return Waiting(flows, events_of(flows, reading.seed), spool)

    of_each = [
        [_Log(source, map(put_by, batches)) for batches in _inputs(source, totals, spool)]
        for source in sources
    ]
    logs = [log for log in chain.from_iterable(of_each) if log.has_times]
    sensors = _sensors([*map(_Log, carry.logs if carry else []), *logs], totals)
    if carry:
        carry.logs = [it for it in map(_rest, sensors) if time.time() - it.heard < 2 * DAY]

    total = sum(batch.unmeasured for log in logs for batch in log.batches)
    advance = counter("Adding context", total, "flows", progress)
    for sensor in sensors:
        totals.notes += _measure(sensor, spool, advance) if sensor[-1].batches else []
    advance = counter("Handling flows", total, "flows", progress)
    return (chain.from_iterable(log.hand_on(totals, advance) for log in own) for own in of_each)


def _measure(sensor: list[_Log], spool: Spool, advance: Callable[[int], None]) -> list[str]:
    """Return any notes."""
    timeline = Timeline()
    for log in sensor:
        log.sensor = sensor[0]
        timeline.recall(pages_of(log.rest.history, spool) if log.rest else [])
        for batch in log.batches:
            timeline.add(batch)
    for count in timeline.measuring():
        advance(count)
    return timeline.notes(sensor[0].name)


def _rest(sensor: list[_Log]) -> LogRest:
    """Before its flows are measured, which uses up their pages."""
    history, last = History(), sensor[-1]
    if last.rest:
        return last.rest
    for log in sensor:
        pages = (page.get() for batch in log.batches for _, page in batch.pages)
        for events in [log.rest.history] if log.rest else pages:
            history.add(events)
    return LogRest(
        last.name, last.layout, last.reach, history.needed_from(last.reach.last - _LATEST)
    )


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
    for log in sorted(logs, key=attrgetter("reach.middle", "name")):
        recent = [
            each for each in recent if log.reach.earliest - each[-1].reach.latest < LONGEST_SPAN
        ]
        ended = [each for each in recent if log.continues(each[-1])]
        if ended:
            max(ended, key=lambda each: likeness(each[-1].name, log.name)).append(log)
            continue
        if any(log.batches and log.reach.first <= each[-1].reach.last for each in recent):
            totals.notes.append(f"{log.name}: {APART}")
        sensors.append([log])
        recent.append(sensors[-1])
    return sensors
