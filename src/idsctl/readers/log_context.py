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

from idsctl.diagnostics.progress import Progress, counter
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning
from idsctl.features.host_context.events import events_of
from idsctl.features.host_context.history import ContextHistory
from idsctl.features.host_context.sorter import EventTimeSorter, PendingBatch, pages_of, sample_ends
from idsctl.files.spill import Spool
from idsctl.parallel.pool import Pool
from idsctl.readers.checkpoint import DAY, LogState, Resume, hash_seed
from idsctl.readers.rotation import LATEST, Log, by_sensor, log_of
from idsctl.readers.source import Source

_Input = tuple[Log | None, deque[PendingBatch]]


def add_host_context(
    sources: list[Source], resume: Resume | None, stats: RunStats, progress: Progress
) -> Iterator[Iterator[pa.RecordBatch]]:
    """Yield each source's flows with their context, in the order of the sources and their rows."""
    spool, carry = Spool(), resume.carry if resume else None

    def put_by(source: Source, flows: Iterable[pa.RecordBatch]) -> _Input:
        batches = deque(
            PendingBatch(each, events_of(each, hash_seed(resume)), spool) for each in flows
        )
        return log_of(source, (each.sample_ends for each in batches)), batches

    of_each = [[put_by(it, flows) for flows in _inputs(it, stats, spool)] for it in sources]
    waiting = {log: batches for log, batches in chain.from_iterable(of_each) if log}
    rests = [Log(it.name, it.layout, it.reach, it) for it in (carry.logs if carry else [])]
    sensors = by_sensor([*rests, *waiting], stats)
    if carry:
        left = (_rest(sensor, waiting) for sensor in sensors)
        carry.logs = [rest for rest in left if time.time() - rest.heard < 2 * DAY]

    total = sum(batch.missing_context for batch in chain.from_iterable(waiting.values()))
    advance = counter("Adding context", total, "flows", progress)
    for sensor in sensors:
        stats.warnings += [] if sensor[-1].rest else _measure(sensor, waiting, spool, advance)

    advance = counter("Handling flows", total, "flows", progress)
    firsts = {log: sensor[0] for sensor in sensors for log in sensor}
    numbers: dict[object, int] = {}  # A sensor's logs are one input.

    def hand_on(log: Log | None, batches: deque[PendingBatch]) -> Iterator[pa.RecordBatch]:
        count, sensor = 0, firsts[log] if log else object()
        while batches:
            flows = batches.popleft().completed()
            count += len(flows)
            advance(len(flows))
            yield flows
        numbers[sensor] = stats.list_input(count, numbers.get(sensor))

    return (chain.from_iterable(hand_on(*each) for each in own) for own in of_each)


def first_of_sensor(sources: list[Source], stats: RunStats, pool: Pool) -> dict[Source, Source]:
    """For each source, the first of those with which `add_host_context` has to read it."""
    if len(sources) < 2:
        return {}
    surveyed = pool.map(partial(_survey, hash_seed(None)), sources)
    numbers = {log: number for number, logs in enumerate(surveyed) for log in logs}
    firsts = np.arange(len(sources))
    for sensor in by_sensor([*numbers], stats):
        joined = firsts[[numbers[log] for log in sensor]]
        firsts[np.isin(firsts, joined)] = joined.min()
    return {source: sources[first] for source, first in zip(sources, firsts, strict=True)}


def _survey(seed: int, source: Source) -> list[Log]:
    inputs = _inputs(source, RunStats(), Spool())
    logs = (log_of(source, (sample_ends(events_of(it, seed)) for it in own)) for own in inputs)
    return [*filter(None, logs)]


def _measure(
    sensor: list[Log],
    waiting: dict[Log, deque[PendingBatch]],
    spool: Spool,
    advance: Callable[[int], None],
) -> Iterator[ResultWarning]:
    sorter = EventTimeSorter()
    for log in sensor:
        sorter.add_history(pages_of(log.rest.history, spool) if log.rest else [])
        for batch in waiting.get(log, ()):
            sorter.add(batch)
    for count in sorter.compute_in_steps():
        advance(count)
    return sorter.warnings(sensor[0].name)


def _rest(sensor: list[Log], waiting: dict[Log, deque[PendingBatch]]) -> LogState:
    """Before its flows are measured, which uses up their pages."""
    history, last = ContextHistory(), sensor[-1]
    if last.rest:
        return last.rest
    for log in sensor:
        pages = (page.get() for batch in waiting.get(log, ()) for _, page in batch.pages)
        for events in [log.rest.history] if log.rest else pages:
            history.add(events)
    needed = history.needed_from(last.reach.last - LATEST)
    return LogState(last.name, last.layout, last.reach, needed)


def _inputs(source: Source, stats: RunStats, spool: Spool) -> Iterator[Iterable[pa.RecordBatch]]:
    """Prepared flows are parted into the inputs that they came from, unless rows have changed."""
    listed = len(stats.flows_by_input)
    if source.awaits_context:  # Only a single log or table does.
        yield source.batches(stats)
        return
    kept = [(len(batch), spool.keep(batch)) for batch in source.batches(stats)]
    firsts = np.cumsum([0, *(size for size, _ in kept)])
    ends = np.cumsum([0, *(size for _, size in stats.flows_by_input[listed:])])
    del stats.flows_by_input[listed:]  # Each is listed again as it is handed on.
    for begin, end in pairwise(ends if ends[-1] == firsts[-1] else [0, firsts[-1]]):
        yield (
            batch.get()[max(0, begin - first) : end - first]
            for first, (size, batch) in zip(firsts, kept, strict=False)
            if begin < first + size and first < end
        )
