"""A live pipe, on which the wall clock has to tell the time while no packet does.

One sensor's packets as flows: read and decoded in one thread, and metered in another.
"""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning, WarningType
from idsctl.features.host_context.events import EVENT
from idsctl.features.host_context.reorder_buffer import ReorderBuffer
from idsctl.files.compressed_array import CompressedArray
from idsctl.files.input import InputFile
from idsctl.flows.origin import FlowOrigin, Profile
from idsctl.flows.time import Watermark
from idsctl.parallel.threads import read_ahead
from idsctl.readers.capture.fragments import FragmentReassembler
from idsctl.readers.capture.meter import flow_features
from idsctl.readers.capture.meter.expiry import ACTIVE_TIMEOUT, EndReason
from idsctl.readers.capture.meter.meter import BATCH_FLOWS, MAX_REORDERING, FlowMeter, FlowRecords
from idsctl.readers.capture.packets import PacketReader
from idsctl.readers.capture.records import PACKET, SECOND
from idsctl.readers.checkpoint import CaptureState, CaptureTail, MeterState, Resume, hash_seed

_HICCUP = 2.0
"""Seconds for which a pipe may stall before its silence is taken for the network's."""


class Arrival(NamedTuple):
    packets: Array
    now: int | None = None
    """Capture time, if silence has carried it on."""


def arrivals(file: InputFile, stats: RunStats) -> Iterator[Arrival]:
    """Only time spent waiting for bytes is silence. Time lost to a slow consumer is not."""
    reader = PacketReader(file, stats)
    last_time, waited_before = 0, 0.0
    for packets in reader:
        if len(packets):
            last_time, waited_before = int(packets["time"][-1]), reader.frame_reader.waited
        silent = reader.frame_reader.waited - waited_before - _HICCUP
        yield Arrival(packets, last_time + int(silent * SECOND) if silent > 0 else None)


_FLUSH_EVERY = 0.5
_SILENCE = 5 * SECOND
_FOREVER = 1 << 62
_NANOSECONDS = 1000
"""In a microsecond."""


class _Harvest(NamedTuple):
    """Ended flows, with what the meter knew when it gave them up."""

    ended: FlowRecords
    settled: int
    latest: int
    open_flows: FlowRecords | None = None
    """Given when a pipe has fallen silent."""
    quiet_until: int = 0
    """Given when it has, and no flow is open."""


class CapturePipeline:
    """`read` its packets, and then either `finish` or `pause`. Then a `rest` can be taken."""

    def __init__(
        self,
        origin: FlowOrigin,
        adds_context: bool,
        resume: Resume | None = None,
        rest: CaptureState | None = None,
        watermark: Watermark | None = None,
    ) -> None:
        self._origin, self._watermark = origin, watermark or Watermark()
        self._schema = flow_features.schema(with_early_packets=origin.packets > 0)
        self._meter = FlowMeter(origin.profile == Profile.CIC_LEGACY, origin.packets)
        self._fragments = FragmentReassembler(rest.fragments if rest else None)
        self._carried = pa.table(rest.in_doubt).to_batches(BATCH_FLOWS) if rest else []
        self._written_early = self._open = 0
        self._paused: tuple[int, MeterState] | None = None
        if rest:
            self._meter.resume(rest.meter)
        past = rest.history.chunks(EVENT) if rest else () if resume else None
        estimates = rest.estimates.whole() if rest and rest.estimates else None
        self._room = ReorderBuffer(hash_seed(resume), past, estimates) if adds_context else None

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
            waiting = self._fragments.reassemble(np.zeros(0, PACKET), _FOREVER)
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
            for open_flows in meter.open_batches():
                room.add_open(self._to_batch(open_flows))
        self._paused = meter.watermark(), meter.pause()  # The table's memory is wanted now.
        if room:
            yield from room.release_final((meter.latest - MAX_REORDERING) // _NANOSECONDS)

    def rest(self, tail: CaptureTail) -> CaptureState:
        settled, meter = self._paused or (self._meter.watermark(), self._meter.pause())
        in_doubt = [pa.RecordBatch.from_pylist([], self._schema)]
        history, estimates = CompressedArray.of(np.zeros(0, EVENT)), None
        if self._room:
            history, estimates = map(
                CompressedArray.of, self._room.state_from(settled // _NANOSECONDS)
            )
            in_doubt += (each.select(self._schema.names) for each in self._room.held_back)
        fragments = self._fragments.recent(self._meter.latest)
        flows = pa.concat_batches(in_doubt)
        pending = self._open + len(flows)
        return CaptureState(
            tail, self._origin, fragments, meter, history, flows, pending, estimates
        )

    def warnings(self, name: str) -> Iterator[ResultWarning]:
        if self._written_early:
            yield ResultWarning(
                WarningType.TABLE_FULL,
                f"{name}: over {self._meter.capacity:,} flows were open at once, "
                f"so {self._written_early:,} were ended early",
            )
        yield from self._room.sorter.warnings(name) if self._room else ()

    def _reap(self, ended: FlowRecords) -> _Harvest:
        return _Harvest(ended, self._meter.watermark(), self._meter.latest)

    def _harvests(self, arrivals: Iterable[Arrival], is_live: bool) -> Iterator[_Harvest | None]:
        """Yields at least once for every arrival, so that whoever waits for it can give up."""
        meter, flushed = self._meter, time.monotonic()
        for packets, now in arrivals:
            yield from map(self._reap, meter.feed(self._fragments.reassemble(packets, now)))
            if is_live and time.monotonic() - flushed > _FLUSH_EVERY:
                yield from map(self._reap, meter.expire(now)) if now else ()
                is_silent = now and now - meter.latest > _SILENCE
                can_guess = is_silent and meter.count_open() <= BATCH_FLOWS
                open_flows = meter.open_flows() if can_guess else None
                quiet_until = now if now and open_flows and not len(open_flows.flows) else 0
                harvest = self._reap(meter.take_ended())
                yield harvest._replace(open_flows=open_flows, quiet_until=quiet_until)
                flushed = time.monotonic()
            yield None

    def _flows(
        self, harvests: Iterable[_Harvest | None], is_live: bool, threaded: bool
    ) -> Iterator[pa.RecordBatch]:
        measured = (each and (self._to_batch(each.ended), each) for each in harvests)
        for flows, harvest in filter(None, read_ahead(measured, threaded)):
            self._written_early += int(
                (harvest.ended.flows["end_reason"] == EndReason.TABLE_FULL).sum()
            )
            settled = harvest.settled // _NANOSECONDS
            if room := self._room:
                # One wild time would hold up a pipe for good.
                latest = harvest.latest + ACTIVE_TIMEOUT if is_live else _FOREVER
                room.add(flows, latest // _NANOSECONDS)
                yield from room.release(
                    settled, harvest.open_flows and self._to_batch(harvest.open_flows)
                )
            else:
                yield flows
            if is_live:
                reached = max(settled, harvest.quiet_until // _NANOSECONDS)
                self._watermark.advance(min(reached, room.earliest) if room else reached)

    def _to_batch(self, ended: FlowRecords) -> pa.RecordBatch:
        return flow_features.to_batch(ended, self._schema, self._origin.profile)
