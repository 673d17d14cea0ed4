"""Host context for logs and tables, sensor by sensor.

Where a log begins and ends is known only once it has been read, so all are read before any flow
is handed on.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from idsctl.artifacts.spool import Spool
from idsctl.artifacts.totals import Totals
from idsctl.artifacts.warnings import ResultWarning
from idsctl.flows.context.batches import Waiting, pages_of, some_ends
from idsctl.flows.context.events import events_of
from idsctl.flows.context.history import History
from idsctl.flows.context.timeline import Timeline
from idsctl.inputs.carry import DAY, LogRest
from idsctl.inputs.reading import Reading
from idsctl.inputs.source import Source
from idsctl.inputs.succession import LATEST, Log, by_sensor, log_of
from idsctl.parallel import Pool
from idsctl.progress import Progress, counter

_Input = tuple[Log | None, deque[Waiting]]


def in_context(
    sources: list[Source], reading: Reading, totals: Totals, progress: Progress
) -> Iterator[Iterator[pa.RecordBatch]]:
    """Yield each source's flows with their context, in the order of the sources and their rows."""
    spool, carry = Spool(), reading.resuming.carry if reading.resuming else None

    def put_by(source: Source, flows: Iterable[pa.RecordBatch]) -> _Input:
        batches = deque(Waiting(each, events_of(each, reading.seed), spool) for each in flows)
        return log_of(source, (each.some_ends for each in batches)), batches

    of_each = [[put_by(it, flows) for flows in _inputs(it, totals, spool)] for it in sources]
    waiting = {log: batches for log, batches in chain.from_iterable(of_each) if log}
    rests = [Log(it.name, it.layout, it.reach, it) for it in (carry.logs if carry else [])]
    sensors = by_sensor([*rests, *waiting], totals)
    if carry:
        left = (_rest(sensor, waiting) for sensor in sensors)
        carry.logs = [rest for rest in left if time.time() - rest.heard < 2 * DAY]

    total = sum(batch.unmeasured for batch in chain.from_iterable(waiting.values()))
    advance = counter("Adding context", total, "flows", progress)
    for sensor in sensors:
        totals.warnings += [] if sensor[-1].rest else _measure(sensor, waiting, spool, advance)

    advance = counter("Handling flows", total, "flows", progress)
    firsts = {log: sensor[0] for sensor in sensors for log in sensor}
    numbers: dict[object, int] = {}  # A sensor's logs are one input.

    def hand_on(log: Log | None, batches: deque[Waiting]) -> Iterator[pa.RecordBatch]:
        count, sensor = 0, firsts[log] if log else object()
        while batches:
            flows = batches.popleft().completed()
            count += len(flows)
            advance(len(flows))
            yield flows
        numbers[sensor] = totals.list_input(count, numbers.get(sensor))

    return (chain.from_iterable(hand_on(*each) for each in own) for own in of_each)


def first_of_sensor(
    sources: list[Source], reading: Reading, totals: Totals, pool: Pool
) -> dict[Source, Source]:
    """For each source, the first of those with which `in_context` has to read it."""
    if len(sources) < 2:
        return {}
    surveyed = pool.map(partial(_survey, reading.seed), sources)
    numbers = {log: number for number, logs in enumerate(surveyed) for log in logs}
    firsts = np.arange(len(sources))
    for sensor in by_sensor([*numbers], totals):
        joined = firsts[[numbers[log] for log in sensor]]
        firsts[np.isin(firsts, joined)] = joined.min()
    return {source: sources[first] for source, first in zip(sources, firsts, strict=True)}


def _survey(seed: int, source: Source) -> list[Log]:
    inputs = _inputs(source, Totals(), Spool())
    logs = (log_of(source, (some_ends(events_of(it, seed)) for it in own)) for own in inputs)
    return [*filter(None, logs)]


def _measure(
    sensor: list[Log],
    waiting: dict[Log, deque[Waiting]],
    spool: Spool,
    advance: Callable[[int], None],
) -> Iterator[ResultWarning]:
    timeline = Timeline()
    for log in sensor:
        timeline.recall(pages_of(log.rest.history, spool) if log.rest else [])
        for batch in waiting.get(log, ()):
            timeline.add(batch)
    for count in timeline.measuring():
        advance(count)
    return timeline.warnings(sensor[0].name)


def _rest(sensor: list[Log], waiting: dict[Log, deque[Waiting]]) -> LogRest:
    """Before its flows are measured, which uses up their pages."""
    history, last = History(), sensor[-1]
    if last.rest:
        return last.rest
    for log in sensor:
        pages = (page.get() for batch in waiting.get(log, ()) for _, page in batch.pages)
        for events in [log.rest.history] if log.rest else pages:
            history.add(events)
    needed = history.needed_from(last.reach.last - LATEST)
    return LogRest(last.name, last.layout, last.reach, needed)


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
