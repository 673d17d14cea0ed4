"""Reading sources on a cluster, with the result that reading them here would give.

Flows and host context run on from one of a sensor's files into the next, so those files make one
lot, which one worker reads. To tell which they are, workers first find where each file ends.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from idsctl._internal.arrays import Sums
from idsctl.diagnostics.progress import Progress, silent
from idsctl.diagnostics.stats import RunStats
from idsctl.parallel.pool import ClusterContext, take_part, write_part
from idsctl.readers.capture.source import CaptureSource
from idsctl.readers.log_context import first_of_sensor
from idsctl.readers.shards import Batches, Treatment, read_lot, waits
from idsctl.readers.source import Source


class _Done(NamedTuple):
    parts: deque[tuple[Path | None, list[tuple[int, int]]]]
    """For each source: its rows, and its stretch of `RunStats.flows_by_input`."""
    stats: RunStats
    sums: Sums


def read_elsewhere(
    sources: list[Source],
    treat: Treatment,
    stats: RunStats,
    sums: Sums,
    progress: Progress,
    elsewhere: ClusterContext,
) -> Iterator[Batches]:
    """As `read_lot`."""
    pool = elsewhere.pool
    progress("Surveying", 0, None, "files")
    sources = [
        each
        for source in sources
        for each in (source.apart(stats, pool) if isinstance(source, CaptureSource) else [source])
    ]
    waiting = [source for source in sources if waits(source, treat.reading)]
    leaders = first_of_sensor(waiting, treat.reading, stats, pool)
    lots: dict[Source, list[Source]] = {}
    for source in sources:
        lots.setdefault(leaders.get(source, source), []).append(source)

    results = pool.map(partial(_read, treat, elsewhere.directory), lots.values())
    done: dict[Source, _Done] = {}
    inputs: dict[tuple[Source, int], int] = {}
    for count, source in enumerate(sources):
        progress("Reading", count, len(sources), "inputs")
        if (lot := leaders.get(source, source)) not in done:
            done[lot] = next(results)
            stats.add(done[lot].stats)
            for name, amount in done[lot].sums.items():
                sums[name] += amount
        part, runs = done[lot].parts.popleft()
        for number, flows in runs:
            inputs[lot, number] = stats.list_input(flows, inputs.get((lot, number)))
        yield take_part(part)


def _read(treat: Treatment, directory: Path, sources: list[Source]) -> _Done:
    done = _Done(deque(), RunStats(), defaultdict(int))
    runs = done.stats.flows_by_input
    for batches in read_lot(sources, treat, done.stats, done.sums, silent):
        listed = len(runs)
        done.parts.append((write_part(directory, batches), runs[listed:]))
    runs.clear()
    return done
