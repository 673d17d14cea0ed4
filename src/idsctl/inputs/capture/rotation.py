"""Putting capture files in time order, and finding which one continues which.

Files that overlap in time come from different sensors, and would count packets twice if they were
metered together. Where a file ends is known only once it has been read.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import NamedTuple, Self

from idsctl.arrays import Array
from idsctl.artifacts.files import InputFile
from idsctl.artifacts.totals import Totals
from idsctl.inputs.capture.frames import FrameReader
from idsctl.inputs.capture.metering.cutting import TIMEOUTS
from idsctl.inputs.capture.packets import EDGE_FRAMES, PacketReader
from idsctl.inputs.capture.records import SECOND
from idsctl.inputs.source import APART, likeness

_DISORDER = SECOND
"""How far a sensor's file may reach back into its last, since packets are not quite in order."""
_MOST_SENSORS = 32
_START = attrgetter("start")


class _Capture(NamedTuple):
    file: InputFile
    start: int
    earliest: int
    """Of its first few times, strays and all."""

    @classmethod
    def of(cls, file: InputFile) -> Self:
        times = _first_times(file)
        return cls(file, _edge(times), min(times, default=0))


def timelines(files: list[InputFile], totals: Totals) -> Iterator[Iterator[Array]]:
    """Yield the packets of each run of files that continue one another. Use each up in turn."""
    if len(files) == 1:
        yield iter(PacketReader(files[0], totals))
        return
    unread = sorted(map(_Capture.of, files), key=_START)
    while unread:
        yield _follow(unread, totals)


def _follow(unread: list[_Capture], totals: Totals) -> Iterator[Array]:
    index: int | None = 0
    while index is not None:
        capture = unread.pop(index)
        reader = PacketReader(capture.file, totals)
        yield from reader
        if not reader.last_times:
            return
        end = max(capture.start, _edge(reader.last_times[::-1]))
        after = bisect_left(unread, end - min(_DISORDER, (end - capture.start) // 2), key=_START)
        if bisect_left(unread, capture.start, key=_START) < after:
            totals.notes.append(f"{capture.file.name}: {APART}")
        index = _successor(capture.file, max(reader.last_times), unread, after)


def _successor(file: InputFile, latest: int, unread: list[_Capture], after: int) -> int | None:
    """The first file from `after` on whose name is no more like another sensor's than this one."""
    rivals = [capture.file.name for capture in unread[max(0, after - _MOST_SENSORS) : after]]
    for index, (candidate, _, earliest) in enumerate(
        unread[after : after + len(rivals) + 1], after
    ):
        own = likeness(file.name, candidate.name)
        is_ours = all(likeness(rival, candidate.name) <= own for rival in rivals)
        # What looks like a stray at an edge may be a flow that began or ended a long silence.
        if is_ours and earliest - latest <= max(TIMEOUTS):
            return index
    return None


def _first_times(file: InputFile) -> list[int]:
    chunks = FrameReader(file, Totals(), chunk_bytes=1 << 12)
    times = chain.from_iterable(frames["time"].tolist() for _, frames in chunks)
    return list(islice(times, EDGE_FRAMES))


def _edge(times: list[int]) -> int:
    """When a file begins or ends, from the times nearest that edge. One may be a stray."""
    if len(times) < EDGE_FRAMES:
        return times[0] if times else 0
    return sorted(times[:3])[1]
