"""Captures as a source of flows: read and decoded in one thread, metered in another."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from idsctl.artifacts.files import InputFile
from idsctl.artifacts.spool import Spool
from idsctl.artifacts.totals import Totals
from idsctl.errors import listing
from idsctl.flows.columns import with_context
from idsctl.flows.context.batches import Waiting
from idsctl.flows.context.timeline import Timeline
from idsctl.flows.origin import CAPTURE, Origin, Profile
from idsctl.inputs.capture.fragments import Fragments
from idsctl.inputs.capture.live import Arrival, arrivals
from idsctl.inputs.capture.metering import measures
from idsctl.inputs.capture.metering.cutting import LONGEST_FLOW, End
from idsctl.inputs.capture.metering.meter import Ended, Meter
from idsctl.inputs.capture.records import SECOND
from idsctl.inputs.capture.rotation import timelines
from idsctl.inputs.reading import Reading
from idsctl.parallel import read_ahead

_FLUSH_EVERY = 0.5
_SILENCE = 5 * SECOND
_FOREVER = 1 << 62
_NANOSECONDS = 1000
"""In a microsecond."""


class _Harvest(NamedTuple):
    """Ended flows, with what the meter knew when it gave them up."""

    ended: Ended
    settled: int
    latest: int
    still_open: Ended | None = None
    """Given when a pipe has fallen silent."""


class CaptureSource:
    awaits_context = False

    def __init__(self, files: list[InputFile], reading: Reading) -> None:
        """Either one pipe, or any number of files."""
        self.name = listing([file.name for file in files], most=3)
        self._metered = measures.schema(with_early_packets=reading.packets > 0)
        self._adds_context = reading.context is not False or reading.actions
        self.schema = with_context(self._metered) if self._adds_context else self._metered
        self.origin = Origin(CAPTURE, reading.profile or Profile.STANDARD, packets=reading.packets)
        self._files = files
        self._is_live = files[0].is_live
        # A thread that waits for a decompressor's input could not be stopped.
        self._threaded = reading.jobs > 1 and (self._is_live or files[0].path is not None)

    def batches(self, totals: Totals) -> Iterator[pa.RecordBatch]:
        for timeline in self._timelines(totals):
            meter = Meter(self.origin.profile == Profile.CIC_LEGACY, self.origin.packets)
            harvests = self._meter(read_ahead(timeline, self._threaded), meter)
            measured = read_ahead(self._measure(harvests, meter.capacity, totals), self._threaded)
            if self._adds_context:
                flows = self._in_context(filter(None, measured), totals)
            else:
                flows = (batch for batch, _ in filter(None, measured))
            count = 0
            for batch in flows:
                count += len(batch)
                yield batch
            totals.list_input(count)

    def _timelines(self, totals: Totals) -> Iterable[Iterator[Arrival]]:
        if self._is_live:
            return [arrivals(self._files[0], totals)]
        return (map(Arrival, packets) for packets in timelines(self._files, totals))

    def _meter(self, timeline: Iterable[Arrival], meter: Meter) -> Iterator[_Harvest | None]:
        """Yields at least once for every arrival, so that whoever waits for it can give up."""

        def reap(ended: Ended) -> _Harvest:
            return _Harvest(ended, meter.settled(), meter.latest)

        fragments, flushed = Fragments(), time.monotonic()
        for packets, now in timeline:
            yield from map(reap, meter.feed(fragments.place(packets, now)))
            if self._is_live and time.monotonic() - flushed > _FLUSH_EVERY:
                yield from map(reap, meter.expire(now)) if now else ()
                is_silent = now and now - meter.latest > _SILENCE
                still_open = meter.still_open() if is_silent else None
                yield reap(meter.take_ended())._replace(still_open=still_open)
                flushed = time.monotonic()
            yield None
        yield from map(reap, meter.feed(fragments.place(packets[:0], _FOREVER)))
        yield from (reap(ended)._replace(latest=_FOREVER) for ended in meter.finish())

    def _measure(
        self, harvests: Iterable[_Harvest | None], capacity: int, totals: Totals
    ) -> Iterator[tuple[pa.RecordBatch, _Harvest] | None]:
        written_early = 0
        for harvest in harvests:
            if harvest:
                written_early += int((harvest.ended.flows["end_reason"] == End.TABLE_FULL).sum())
            yield harvest and (self._to_batch(harvest.ended), harvest)
        if written_early:
            totals.notes.append(
                f"{self.name}: over {capacity:,} flows were open at once, "
                f"so {written_early:,} were ended early"
            )

    def _in_context(
        self, measured: Iterable[tuple[pa.RecordBatch, _Harvest]], totals: Totals
    ) -> Iterator[pa.RecordBatch]:
        """A flow waits for those that are still open, since they may have ended before it."""
        spool, timeline, queue = Spool(), Timeline(), deque[Waiting]()
        for flows, harvest in measured:
            # One wild time would hold up a pipe for good.
            latest = harvest.latest + LONGEST_FLOW if self._is_live else _FOREVER
            queue.append(Waiting(flows, spool, latest // _NANOSECONDS))
            timeline.add(queue[-1])
            timeline.measure(harvest.settled // _NANOSECONDS)
            if harvest.still_open and any(batch.unmeasured for batch in queue):
                timeline.guess(Waiting(self._to_batch(harvest.still_open), spool))
            while queue and not queue[0].unmeasured:
                yield queue.popleft().completed()
        timeline.measure()
        while queue:
            yield queue.popleft().completed()
        totals.notes += timeline.notes(self.name)

    def _to_batch(self, ended: Ended) -> pa.RecordBatch:
        return measures.to_batch(ended, self._metered, self.origin.profile)
