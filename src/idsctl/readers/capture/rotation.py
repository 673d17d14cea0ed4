"""Putting capture files in time order, and finding which one continues which.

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
from idsctl.readers.gaps import gap_between, last_of_series
from idsctl.readers.source import name_similarity, overlap_warning

_DISORDER = SECOND
"""How far a sensor's file may reach back into its last, since packets are not quite in order."""
_MOST_SENSORS = 32
_START = attrgetter("start")


class _Capture(NamedTuple):
    file: InputFile
    start: int
    earliest: int
    """Of its first few times, strays and all."""


class _Ending(NamedTuple):
    last_times: list[int]
    silence: int


class Rotation:
    def __init__(self, files: list[InputFile], stats: RunStats) -> None:
        self._unread: list[_Capture] = []
        for file in files:
            times = _first_times(file) if file.path else [0]
            if times:
                self._unread.append(_Capture(file, _edge(times), min(times)))
            else:  # With no packet that is new, it is no sensor's. It may still be damaged.
                deque(PacketReader(file, stats), maxlen=0)
        self._unread.sort(key=_START)
        self._last_start = max(map(_START, self._unread), default=0)
        self._stats = stats
        self.waiting: list[CaptureTail] = []
        """The tails of an earlier run's other sensors, which are yet to be followed."""
        self.tail: CaptureTail | None = None
        """That of the run of files which was followed last."""
        self.finished: list[CaptureTail] = []
        """Those of all the runs of files before it, an earlier run's included."""

    @property
    def has_more(self) -> bool:
        return bool(self._unread)

    def continues(self, tail: CaptureTail) -> bool:
        return self._successor(tail) is not None

    def has_left_behind(self, tail: CaptureTail) -> bool:
        """Whether time has gone on so far that nothing can continue that file."""
        return bool(self._last_start - tail.latest > max(TIMEOUTS))

    def follow(self, tail: CaptureTail | None = None) -> Iterator[Array]:
        """Yield the packets of files that continue one another, from a tail or the first unread."""
        self._begin(tail)
        index = self._successor(tail) if tail else 0
        while index is not None:
            capture = self._unread.pop(index)
            reader = PacketReader(capture.file, self._stats)
            yield from reader
            index = self._go_past(
                capture, _Ending(reader.frame_reader.last_times, reader.frame_reader.silence)
            )

    def runs(self, pool: Pool) -> Iterator[list[InputFile]]:
        """Yield the files that each call of `follow` would read."""
        files = [each.file for each in self._unread]
        endings = dict(zip(files, pool.map(_ending, files), strict=True))
        while self._unread:
            self._begin(None)
            run, index = [], cast(int | None, 0)
            while index is not None:
                run.append(capture := self._unread.pop(index))
                index = self._go_past(capture, endings[capture.file])
            yield [each.file for each in run]

    def _begin(self, tail: CaptureTail | None) -> None:
        self.finished += [self.tail] if self.tail else []
        self.tail = tail

    def _go_past(self, capture: _Capture, ending: _Ending) -> int | None:
        """Take note of where a file ended, and find the one that continues it."""
        last_times, before = ending.last_times, self.tail and self.tail.coverage
        if not last_times:
            return None
        end = max(capture.start, _edge(last_times[::-1]))
        self.tail = CaptureTail(
            capture.file.name, capture.start, end, max(last_times), ending.silence
        )
        own = self.tail.coverage._replace(start=capture.earliest / SECOND)
        finished = (each.coverage for each in self.finished)
        before = before or last_of_series(finished, own, max(TIMEOUTS) / SECOND)
        self._stats.warnings += gap_between(before, own)
        if bisect_left(self._unread, capture.start, key=_START) < self._first_after(self.tail):
            self._stats.warnings.append(overlap_warning(capture.file.name))
        return self._successor(self.tail)

    def _first_after(self, tail: CaptureTail) -> int:
        overlap = min(_DISORDER, (tail.end - tail.start) // 2)
        return bisect_left(self._unread, tail.end - overlap, key=_START)

    def _successor(self, tail: CaptureTail) -> int | None:
        """The first later file whose name is no more like another sensor's than this one's."""
        after = self._first_after(tail)
        rivals = [each.file.name for each in self._unread[max(0, after - _MOST_SENSORS) : after]]
        rivals += (other.name for other in self.waiting if other.end > tail.start)
        candidates = self._unread[after : after + len(rivals) + 1]
        for index, (candidate, _, earliest) in enumerate(candidates, after):
            own = name_similarity(tail.name, candidate.name)
            is_ours = all(name_similarity(rival, candidate.name) <= own for rival in rivals)
            # What looks like a stray at an edge may be a flow that began or ended a long silence.
            if is_ours and earliest - tail.latest <= max(TIMEOUTS):
                return index
        return None


def _first_times(file: InputFile) -> list[int]:
    chunks = FrameReader(file, RunStats(), chunk_bytes=1 << 12)
    times = chain.from_iterable(frames["time"].tolist() for _, frames in chunks)
    return list(islice(times, EDGE_FRAMES))


def _ending(file: InputFile) -> _Ending:
    chunks = FrameReader(file, RunStats())
    deque(chunks, maxlen=0)
    return _Ending(chunks.last_times, chunks.silence)


def _edge(times: list[int]) -> int:
    """When a file begins or ends, from the times nearest that edge. One may be a stray."""
    if len(times) < EDGE_FRAMES:
        return times[0] if times else 0
    return sorted(times[:3])[1]
