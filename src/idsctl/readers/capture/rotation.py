"""Reading each sensor's rotated capture files in order, as matched by `readers.rotation`.

Files that overlap in time come from different sensors, and would count packets twice if they were
metered together. Where a file ends is known only once it has been read.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import NamedTuple, cast

from idsctl._internal.arrays import Array
from idsctl.diagnostics.stats import RunStats
from idsctl.files.input import InputFile
from idsctl.parallel.pool import Pool
from idsctl.readers.capture.frames import EDGE_FRAMES, FrameReader
from idsctl.readers.capture.meter.expiry import TIMEOUTS
from idsctl.readers.capture.packets import PacketReader
from idsctl.readers.capture.records import SECOND
from idsctl.readers.checkpoint import CaptureTail
from idsctl.readers.rotation import choose_predecessor, continuity_warnings

_MAX_OVERLAP = SECOND
"""How far a sensor's file may reach back into its last, since packets are not quite in order."""
_MAX_GAP = max(TIMEOUTS)
"""No flow outlasts a longer silence, so no file continues another across one."""
_MAX_SENSORS = 32
_START = attrgetter("start")


class _Capture(NamedTuple):
    file: InputFile
    start: int
    earliest: int
    """The least of its first few times, outliers included."""


class _Ending(NamedTuple):
    last_times: list[int]
    silence: int


class CaptureRotation:
    """The capture files that are yet to be read, handed out one sensor at a time."""

    def __init__(self, files: list[InputFile], stats: RunStats) -> None:
        self._unread: list[_Capture] = []
        for file in files:
            times = _first_times(file) if file.path else [0]
            if times:
                self._unread.append(_Capture(file, _edge_time(times), min(times)))
            else:  # With no packet that is new, it is no sensor's. It may still be damaged.
                deque(PacketReader(file, stats), maxlen=0)
        self._unread.sort(key=_START)
        self._last_start = max(map(_START, self._unread), default=0)
        self._stats = stats
        self.waiting: list[CaptureTail] = []
        """The tails of an earlier run's other sensors, which are yet to be followed."""
        self.tail: CaptureTail | None = None
        """The tail of the sensor whose files were followed last."""
        self.finished: list[CaptureTail] = []
        """The tails of all the sensors before it, an earlier run's included."""

    @property
    def has_more(self) -> bool:
        """Whether any file is unread."""
        return bool(self._unread)

    def has_successor(self, tail: CaptureTail) -> bool:
        """Whether an unread file continues the one with this tail."""
        return self._successor(tail) is not None

    def has_left_behind(self, tail: CaptureTail) -> bool:
        """Whether time has gone on so far that nothing can continue that file."""
        return bool(self._last_start - tail.latest > _MAX_GAP)

    def follow(self, tail: CaptureTail | None = None) -> Iterator[Array]:
        """Yield the packets of files that continue one another, from a tail or the first unread."""
        self._begin(tail)
        index = self._successor(tail) if tail else 0
        while index is not None:
            capture = self._unread.pop(index)
            reader = PacketReader(capture.file, self._stats)
            yield from reader
            index = self._finish_file(
                capture, _Ending(reader.frame_reader.last_times, reader.frame_reader.silence)
            )

    def group_by_sensor(self, pool: Pool) -> Iterator[list[InputFile]]:
        """Yield the files that each call of `follow` would read."""
        files = [each.file for each in self._unread]
        endings = dict(zip(files, pool.map(_ending, files), strict=True))
        while self._unread:
            self._begin(None)
            group, index = [], cast(int | None, 0)
            while index is not None:
                group.append(capture := self._unread.pop(index))
                index = self._finish_file(capture, endings[capture.file])
            yield [each.file for each in group]

    def _begin(self, tail: CaptureTail | None) -> None:
        self.finished += [self.tail] if self.tail else []
        self.tail = tail

    def _finish_file(self, capture: _Capture, ending: _Ending) -> int | None:
        """Take note of where a file ended, and find the one that continues it."""
        last_times, before = ending.last_times, self.tail.span if self.tail else None
        if not last_times:
            return None
        end = max(capture.start, _edge_time(last_times[::-1]))
        self.tail = CaptureTail(
            capture.file.name, capture.start, end, max(last_times), ending.silence
        )
        own = self.tail.span._replace(start=capture.earliest / SECOND)
        finished = (each.span for each in self.finished)
        first_since = bisect_left(self._unread, capture.start, key=_START)
        overlaps = first_since < self._first_after(self.tail)
        self._stats.warnings += continuity_warnings(
            own, before, finished, _MAX_GAP / SECOND, overlaps
        )
        return self._successor(self.tail)

    def _first_after(self, tail: CaptureTail) -> int:
        overlap = min(_MAX_OVERLAP, (tail.end - tail.start) // 2)
        return bisect_left(self._unread, tail.end - overlap, key=_START)

    def _successor(self, tail: CaptureTail) -> int | None:
        """Find the first later file that continues this one rather than another sensor's."""
        after = self._first_after(tail)
        other_sensors = [
            each.file.name for each in self._unread[max(0, after - _MAX_SENSORS) : after]
        ]
        other_sensors += (other.name for other in self.waiting if other.end > tail.start)
        candidates = self._unread[after : after + len(other_sensors) + 1]
        for index, (candidate, _, earliest) in enumerate(candidates, after):
            is_ours = choose_predecessor(candidate.name, [tail.name, *other_sensors]) == 0
            # An apparent outlier at an edge may be a flow that began or ended a long silence.
            if is_ours and earliest - tail.latest <= _MAX_GAP:
                return index
        return None


def _first_times(file: InputFile) -> list[int]:
    reader = FrameReader(file, RunStats(), chunk_bytes=1 << 12)
    times = chain.from_iterable(frames["time"].tolist() for _, frames in reader)
    return list(islice(times, EDGE_FRAMES))


def _ending(file: InputFile) -> _Ending:
    reader = FrameReader(file, RunStats())
    deque(reader, maxlen=0)
    return _Ending(reader.last_times, reader.silence)


def _edge_time(times: list[int]) -> int:
    """Return when a file begins or ends, from the times nearest that edge. One may be wrong."""
    if len(times) < EDGE_FRAMES:
        return times[0] if times else 0
    return sorted(times[:3])[1]
