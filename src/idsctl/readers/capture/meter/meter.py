"""The flow meter: a flow is opened, credited with packets, and ended.

Only capture time drives the timers, so the flows do not depend on how the packets were batched.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import Record, inline, kernel, record
from idsctl.files.compressed_array import CompressedArray, has_layout
from idsctl.readers.capture.meter import expiry, update
from idsctl.readers.capture.meter import flow_table as slots
from idsctl.readers.capture.meter.clock import CLOCK, advance, are_in_range, count_packet
from idsctl.readers.capture.meter.expiry import LEGACY, REMEMBERED, TIMEOUTS, TIMERS, EndReason
from idsctl.readers.capture.meter.flow_table import FIRST_SLOT, NO_SLOT, FlowTable
from idsctl.readers.capture.records import EARLY_PACKET, FLOW, SECOND, same_endpoint
from idsctl.readers.checkpoint import MeterState

MOST_OPEN_FLOWS = 600_000
BATCH_FLOWS = 16_384

DISORDER = SECOND // 20
"""How far a packet may be behind those before it, and its flow still be put in its place."""
_NOT_QUEUED = len(TIMERS)

_STATE = record(
    clock=CLOCK,
    swept=np.int64,
    ended=np.int32,
    credited=np.int32,  # The slot of the last packet's flow.
    legacy=np.bool_,
)


class Ended(NamedTuple):
    flows: Array
    early: Array
    """(flows, N): each flow's first packets, as far as it had N."""


class Meter:
    """Its methods yield ended flows whenever a batch of them is full."""

    def __init__(self, legacy: bool = False, early_packets: int = 0) -> None:
        self.capacity = _capacity(early_packets)
        self._table = FlowTable.empty(self.capacity, early_packets)
        self._state = np.zeros(1, _STATE)
        self._state["legacy"] = legacy
        self._ended = self._new_batch()

    def feed(self, packets: Array) -> Iterator[Ended]:
        while len(packets := packets[_meter(packets, self._table, self._state, self._ended) :]):
            yield self.take_ended()

    def expire(self, now: int) -> Iterator[Ended]:
        """End the flows whose time is up at `now`, although no packet has come to say so."""
        return self._end_each(_overdue(self._table, now), EndReason.IDLE)

    def finish(self) -> Iterator[Ended]:
        yield from self._end_each(_overdue(self._table, None), EndReason.END_OF_CAPTURE)
        yield self.take_ended()

    def pause(self) -> MeterState:
        """All that `resume` needs, which leaves the table empty. The ended flows must have been
        taken."""
        table, self._table = self._table, FlowTable.empty(self.capacity, self._table.early.shape[1])
        chosen, state = slots.in_queue_order(table), self._state.copy()
        credited = np.flatnonzero(chosen == state["credited"])
        state["credited"] = FIRST_SLOT + credited[0] if len(credited) else NO_SLOT
        flows, early = (CompressedArray.of(each, chosen) for each in (table.flows, table.early))
        return MeterState(state, flows, early)

    def resume(self, paused: MeterState) -> None:
        """One from a file must have passed `is_sound`."""
        self._state[:], slot = paused.state, FIRST_SLOT
        for flows, early in zip(
            paused.flows.chunks(FLOW), paused.early.chunks(EARLY_PACKET), strict=True
        ):
            slots.refill(flows, self._table)
            self._table.early[slot : slot + len(early)] = early
            slot += len(early)

    def take_ended(self) -> Ended:
        count = self._state["ended"][0]
        ended, self._ended = self._ended, self._new_batch()
        self._state["ended"] = 0
        return Ended(ended.flows[:count], ended.early[:count])

    def still_open(self) -> Ended:
        """A copy of the open flows."""
        chosen = _overdue(self._table, None)
        return Ended(self._table.flows[chosen], self._table.early[chosen])

    def open_batches(self) -> Iterator[Ended]:
        """The same, a batch at a time."""
        chosen, table = _overdue(self._table, None), self._table
        for some in np.split(chosen, range(BATCH_FLOWS, len(chosen), BATCH_FLOWS)):
            yield Ended(table.flows.take(some), table.early.take(some, axis=0))

    def count_open(self) -> int:
        return len(_overdue(self._table, None))

    @property
    def latest(self) -> int:
        return int(self._state["clock"]["latest"][0])

    def settled(self) -> int:
        """A capture time before which no flow that is yet to be taken had its last packet."""
        flows, clock = self._table.flows, self._state["clock"][0]
        oldest = [flows[timer]["newer"] for timer in TIMERS if timer != REMEMBERED]
        waits = [clock["now"] - flows[slot]["touched"] for slot in oldest if slot >= FIRST_SLOT]
        return int(clock["latest"] - max(waits, default=0) - DISORDER)

    def _end_each(self, chosen: Array, cause: EndReason) -> Iterator[Ended]:
        """In order of their last packet."""
        flows = self._table.flows
        chosen = chosen[np.lexsort((flows["first_packet"][chosen], flows["last"][chosen]))]
        arguments = cause, self._table, self._state
        while len(chosen := chosen[_retire_each(chosen, *arguments, self._ended) :]):
            yield self.take_ended()

    def _new_batch(self) -> Ended:
        early_packets = self._table.early.shape[1]
        early = np.empty((BATCH_FLOWS, early_packets), EARLY_PACKET)
        return Ended(np.empty(BATCH_FLOWS, FLOW), early)


def is_sound(paused: MeterState, legacy: bool, early_packets: int, still_open: int) -> bool:
    """Whether such a meter could have left it. The kernels trust its indices and its timers."""
    count = len(paused.flows)
    if not (
        has_layout(paused.state, _STATE, (1,))
        and has_layout(paused.flows, FLOW)
        and has_layout(paused.early, EARLY_PACKET, (count, early_packets))
        and count <= _capacity(early_packets)
    ):
        return False
    state = paused.state[0]
    now, credited = state["clock"]["now"], state["credited"]
    is_credible = credited == NO_SLOT or FIRST_SLOT <= credited < FIRST_SLOT + count
    if not (is_credible and state["legacy"] == legacy and state["ended"] == 0):
        return False
    if not are_in_range(np.array([*state["clock"].item(), state["swept"]])):
        return False
    for flows, _ in zip(paused.flows.chunks(FLOW), paused.early.chunks(EARLY_PACKET), strict=True):
        is_open, timer = flows["end_reason"] == EndReason.OPEN, flows["timer"]
        fits = (
            timer == np.where(is_open, LEGACY, REMEMBERED) if legacy else is_open & (timer < LEGACY)
        )
        fits &= (flows["end_reason"] < len(EndReason)) & (flows["start"] <= flows["last"])
        fits &= (flows["touched"] >= 0) & (flows["touched"] <= now)
        for side in ("fwd", "bwd"):
            fits &= flows[side]["packets"].astype(np.uint64) < 1 << 60
        if not (fits.all() and are_in_range(flows["start"]) and are_in_range(flows["last"])):
            return False
        still_open -= int(is_open.sum())
    return still_open == 0


def _capacity(early_packets: int) -> int:
    # Kept packets take their room twice, since they wait to be written as well.
    room = FLOW.itemsize + 2 * early_packets * EARLY_PACKET.itemsize
    return MOST_OPEN_FLOWS * FLOW.itemsize // room


@kernel
def _meter(packets: Array, table: FlowTable, states: Array, ended: Ended) -> int:
    """Meter packets until `ended` is full, and return how many were taken."""
    state = states[0]
    for index in range(len(packets)):
        packet = packets[index]
        advance(state.clock, packet.time)
        if state.clock.now - state.swept >= SECOND:
            _sweep(table, state, ended)
        if state.ended == len(ended.flows):  # Beyond the sweep, a packet ends one flow at most.
            return index
        if state.legacy:
            expiry.as_legacy(packet)
        state.credited = _flow_for(packet, table, state, ended)
        _credit(state.credited, packet, table, state, ended)
        count_packet(state.clock, packet.time)
    return len(packets)


@kernel
def _overdue(table: FlowTable, now: int | None) -> Array:
    """The slots of the open flows that have timed out, or with no time given, of all."""
    chosen, count = np.empty(table.space[0].unused, np.int64), 0
    for slot in range(FIRST_SLOT, len(chosen)):
        flow = table.flows[slot]
        if flow.end_reason == EndReason.OPEN and (now is None or expiry.has_timed_out(flow, now)):
            chosen[count] = slot
            count += 1
    return chosen[:count]


@kernel
def _retire_each(
    chosen: Array, cause: EndReason, table: FlowTable, states: Array, ended: Ended
) -> int:
    """End flows until `ended` is full, and return how many."""
    count = min(len(chosen), len(ended.flows) - states[0].ended)
    for slot in chosen[:count]:
        _retire(slot, cause, table, states[0], ended)
    return count


@inline
def _flow_for(packet: Record, table: FlowTable, state: Record, ended: Ended) -> int:
    """Find the packet's flow, or open it."""
    bucket = slots.bucket_of(packet, table)
    slot, reverse = slots.find(packet, bucket, table), packet.is_reply
    if slot != NO_SLOT:
        cause = expiry.ends_before(table.flows[slot], packet, state.legacy)
        if cause == EndReason.OPEN:
            return slot
        if cause == EndReason.ACTIVE:
            reverse = not same_endpoint(packet.src, table.flows[slot].src)
        _end(slot, cause, table, state, ended)
    elif slots.is_full(table):
        _end(slots.most_expendable(table), EndReason.TABLE_FULL, table, state, ended)

    slot = slots.add(bucket, table)
    flow = table.flows[slot]
    flow.src, flow.dst = (packet.dst, packet.src) if reverse else (packet.src, packet.dst)
    flow.protocol = packet.protocol
    flow.first_packet = state.clock.packets
    flow.start = flow.last = flow.burst_start = packet.time
    flow.timer = _NOT_QUEUED
    return slot


@inline
def _credit(slot: int, packet: Record, table: FlowTable, state: Record, ended: Ended) -> None:
    flow, now = table.flows[slot], state.clock.now
    is_last = expiry.ends_with(flow, packet, state.legacy)
    if not is_last:  # The original misses a pause that the FIN ends.
        update.note_pause(flow, packet.time)
    forward = expiry.is_forward(flow, packet, state.legacy)
    update.credit(flow, table.early[slot], packet, forward)

    timer = expiry.timer_of(flow, state.legacy)
    # Queues are in order to within a second only, which spares most packets the relinking.
    is_stale = now - flow.touched >= SECOND and not expiry.runs_from_start(timer)
    if is_last:
        _end(slot, EndReason.FIN, table, state, ended)
    elif timer != flow.timer or is_stale:
        slots.requeue(slot, timer, now, table)


@inline
def _sweep(table: FlowTable, state: Record, ended: Ended) -> None:
    flows, now = table.flows, state.clock.now
    _catch_up(table, state)
    for timer in TIMERS:
        queue, expired = flows[timer], now - TIMEOUTS[timer] - 2 * SECOND
        while queue.newer != timer and flows[queue.newer].touched < expired:
            if state.ended == len(ended.flows):
                return
            if expiry.has_timed_out(flows[queue.newer], state.clock.latest):
                _retire(queue.newer, EndReason.IDLE, table, state, ended)
            else:  # Its packets are ahead of the clock.
                slots.requeue(queue.newer, timer, now, table)
    state.swept = now


@inline
def _catch_up(table: FlowTable, state: Record) -> None:
    """The clock believes a packet's time only with the next, so its timer was started too early."""
    slot, flow = state.credited, table.flows[state.credited]
    started_timer = flow.start == flow.last or not expiry.runs_from_start(flow.timer)
    if slot != NO_SLOT and flow.end_reason == EndReason.OPEN and started_timer:
        slots.requeue(slot, flow.timer, state.clock.now, table)
    state.credited = NO_SLOT


@inline
def _retire(slot: int, cause: EndReason, table: FlowTable, state: Record, ended: Ended) -> None:
    """End a flow that no packet has displaced."""
    if table.flows[slot].timer == LEGACY:
        _write(slot, cause, table, state, ended)
        slots.requeue(slot, REMEMBERED, state.clock.now, table)
    else:
        _end(slot, cause, table, state, ended)


@inline
def _end(slot: int, cause: EndReason, table: FlowTable, state: Record, ended: Ended) -> None:
    if table.flows[slot].end_reason == EndReason.OPEN:
        _write(slot, cause, table, state, ended)
    slots.remove(slot, table)


@inline
def _write(slot: int, cause: EndReason, table: FlowTable, state: Record, ended: Ended) -> None:
    flow = table.flows[slot]
    flow.end_reason = expiry.end_reason(flow, cause, state.legacy).value
    if not state.legacy:  # The original never records the last burst.
        update.end_burst(flow)
    ended.flows[state.ended] = flow
    for index in range(min(flow.fwd.packets + flow.bwd.packets, table.early.shape[1])):
        ended.early[state.ended, index] = table.early[slot, index]
    state.ended += 1
