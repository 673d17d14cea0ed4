"""Finding which log continues which, by when their flows ended."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.diagnostics.stats import RunStats
from idsctl.features.host_context.windows import LONG_WINDOW
from idsctl.flows.time import MICROSECONDS
from idsctl.readers.checkpoint import LogState, TimeRange
from idsctl.readers.gaps import Coverage, gap_between, last_of_series
from idsctl.readers.source import Source, name_similarity, overlap_warning

LATEST = 600 * MICROSECONDS
"""How long after its end a sensor may log a flow, and so how far a log may reach into the last."""
_SAMPLES_PER_STRAY = 64


@dataclass(eq=False)
class Log:
    name: str
    layout: str
    reach: TimeRange
    rest: LogState | None = None
    """Given if it stands for what an earlier run has left, and has no flows."""

    @property
    def coverage(self) -> Coverage:
        times = self.reach.first, self.reach.last, self.reach.silence
        return Coverage(self.name, *(each / MICROSECONDS for each in times))

    def continues(self, other: "Log") -> bool:
        own, last = self.reach, other.reach.last
        return own.first >= last - LATEST and own.middle > last and self.layout == other.layout


def log_of(source: Source, sample_ends: Iterable[Array]) -> Log | None:
    """Given a few ends from each batch. None if no flow has a time."""
    ends = np.sort(np.concatenate([np.zeros(0, int), *sample_ends]))
    if not len(ends):
        return None
    strays = (len(ends) + _SAMPLES_PER_STRAY // 2) // _SAMPLES_PER_STRAY
    silence = int(np.diff(ends[strays : len(ends) - strays]).max(initial=0))
    reach = TimeRange(*[*ends[[0, strays, len(ends) // 2, -1 - strays, -1]].tolist(), silence])
    return Log(source.name, source.origin.layout, reach)


def by_sensor(logs: list[Log], stats: RunStats) -> list[list[Log]]:
    """Of several logs that one might continue, it goes with that whose name is most like it."""
    sensors: list[list[Log]] = []
    recent: list[list[Log]] = []
    for log in sorted(logs, key=attrgetter("reach.middle", "name")):
        recent = [
            each for each in recent if log.reach.earliest - each[-1].reach.latest < LONG_WINDOW
        ]
        ended = [each for each in recent if log.continues(each[-1])]
        if ended:
            sensor = max(ended, key=lambda each: name_similarity(each[-1].name, log.name))
            stats.warnings += [] if log.rest else gap_between(sensor[-1].coverage, log.coverage)
            sensor.append(log)
            continue
        lasts = (each[-1].coverage for each in sensors)
        before = last_of_series(lasts, log.coverage, LONG_WINDOW / MICROSECONDS)
        stats.warnings += [] if log.rest else gap_between(before, log.coverage)
        if any(not log.rest and log.reach.first <= each[-1].reach.last for each in recent):
            stats.warnings.append(overlap_warning(log.name))
        sensors.append([log])
        recent.append(sensors[-1])
    return sensors
