"""One sensor's packets as flows: read and decoded in one thread, and metered in another."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from idsctl.artifacts.compressed_array import CompressedArray
from idsctl.artifacts.warnings import ResultWarning, WarningType
from idsctl.flows.context.events import EVENT
from idsctl.flows.origin import Origin, Profile
from idsctl.inputs.capture.fragments import Fragments
from idsctl.inputs.capture.live import Arrival
from idsctl.inputs.capture.metering import measures
from idsctl.inputs.capture.metering.cutting import LONGEST_FLOW, End
from idsctl.inputs.capture.metering.meter import BATCH_FLOWS, DISORDER, Ended, Meter
from idsctl.inputs.capture.records import PACKET, SECOND
from idsctl.inputs.capture.waiting_room import WaitingRoom
from idsctl.inputs.carry import CaptureRest, PausedMeter, Tail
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
    quiet_until: int = 0
    """Given when it has, and no flow is open."""


class Sensor:
    """`read` its packets, and then either `finish` or `pause`. Then a `rest` can be taken."""

    def __init__(self, origin: Origin, reading: Reading, rest: CaptureRest | None = None) -> None:
        self._origin, self._reading = origin, reading
        self._schema = measures.schema(with_early_packets=origin.packets > 0)
        self._meter = Meter(origin.profile == Profile.CIC_LEGACY, origin.packets)
        self._fragments = Fragments(rest.fragments if rest else None)
        self._carried = pa.table(rest.in_doubt).to_batches(BATCH_FLOWS) if rest else []
        self._written_early = self._open = 0
        self._paused: tuple[int, PausedMeter] | None = None
        if rest:
            self._meter.resume(rest.meter)
        past = rest.history.chunks(EVENT) if rest else () if reading.resuming else None
        estimates = rest.estimates.whole() if rest and rest.estimates else None
        self._room = WaitingRoom(reading.seed, past, estimates) if reading.adds_context else None

    def read(
        self, arrivals: Iterable[Arrival], is_live: bool, threaded: bool
    ) -> Iterator[pa.RecordBatch]:
        for flows in self._carried:
            if self._room:
                self._room.add(flows)
            else:
                yield flows
        harvests = self._harvests(read_ahead(iter(arrivals), threaded), is_live)
        yield from self._flows(harvests, is_live, threaded)

    def finish(self, threaded: bool) -> Iterator[pa.RecordBatch]:
        def harvests() -> Iterator[_Harvest]:
            waiting = self._fragments.place(np.zeros(0, PACKET), _FOREVER)
            yield from map(self._reap, self._meter.feed(waiting))
            yield from map(self._reap, self._meter.finish())

        yield from self._flows(harvests(), False, threaded)
        yield from self._room.release() if self._room else ()

    def pause(self) -> Iterator[pa.RecordBatch]:
        """Hand on the flows that no later packet can change."""
        meter = self._meter
        yield from self._flows([self._reap(meter.take_ended())], False, False)
        self._open = meter.count_open()
        if room := self._room:
            for still_open in meter.open_batches():
                room.add_open(self._to_batch(still_open))
        self._paused = meter.settled(), meter.pause()  # The table's memory is wanted now.
        if room:
            yield from room.release_sure((meter.latest - DISORDER) // _NANOSECONDS)

    def rest(self, tail: Tail) -> CaptureRest:
        settled, meter = self._paused or (self._meter.settled(), self._meter.pause())
        in_doubt = [pa.RecordBatch.from_pylist([], self._schema)]
        history, estimates = CompressedArray.of(np.zeros(0, EVENT)), None
        if self._room:
            history, estimates = map(CompressedArray.of, self._room.past(settled // _NANOSECONDS))
            in_doubt += (each.select(self._schema.names) for each in self._room.in_doubt)
        fragments = self._fragments.recent(self._meter.latest)
        flows = pa.concat_batches(in_doubt)
        pending = self._open + len(flows)
        return CaptureRest(tail, self._origin, fragments, meter, history, flows, pending, estimates)

    def warnings(self, name: str) -> Iterator[ResultWarning]:
        if self._written_early:
            yield ResultWarning(
                WarningType.TABLE_FULL,
                f"{name}: over {self._meter.capacity:,} flows were open at once, "
                f"so {self._written_early:,} were ended early",
            )
        yield from self._room.timeline.warnings(name) if self._room else ()

    def _reap(self, ended: Ended) -> _Harvest:
        return _Harvest(ended, self._meter.settled(), self._meter.latest)

    def _harvests(self, arrivals: Iterable[Arrival], is_live: bool) -> Iterator[_Harvest | None]:
        """Yields at least once for every arrival, so that whoever waits for it can give up."""
        meter, flushed = self._meter, time.monotonic()
        for packets, now in arrivals:
            yield from map(self._reap, meter.feed(self._fragments.place(packets, now)))
            if is_live and time.monotonic() - flushed > _FLUSH_EVERY:
                yield from map(self._reap, meter.expire(now)) if now else ()
                is_silent = now and now - meter.latest > _SILENCE
                can_guess = is_silent and meter.count_open() <= BATCH_FLOWS
                still_open = meter.still_open() if can_guess else None
                quiet_until = now if now and still_open and not len(still_open.flows) else 0
                harvest = self._reap(meter.take_ended())
                yield harvest._replace(still_open=still_open, quiet_until=quiet_until)
                flushed = time.monotonic()
            yield None

    def _flows(
        self, harvests: Iterable[_Harvest | None], is_live: bool, threaded: bool
    ) -> Iterator[pa.RecordBatch]:
        measured = (each and (self._to_batch(each.ended), each) for each in harvests)
        for flows, harvest in filter(None, read_ahead(measured, threaded)):
            self._written_early += int((harvest.ended.flows["end_reason"] == End.TABLE_FULL).sum())
            settled = harvest.settled // _NANOSECONDS
            if room := self._room:
                # One wild time would hold up a pipe for good.
                latest = harvest.latest + LONGEST_FLOW if is_live else _FOREVER
                room.add(flows, latest // _NANOSECONDS)
                yield from room.release(
                    settled, harvest.still_open and self._to_batch(harvest.still_open)
                )
            else:
                yield flows
            if is_live:
                reached = max(settled, harvest.quiet_until // _NANOSECONDS)
                self._reading.watermark.advance(min(reached, room.earliest) if room else reached)

    def _to_batch(self, ended: Ended) -> pa.RecordBatch:
        return measures.to_batch(ended, self._schema, self._origin.profile)
