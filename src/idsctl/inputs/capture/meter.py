"""The flow meter: a flow is opened, credited with packets, and ended.

Open flows live in one array and are linked by index, twice: in a hash chain to be found by their
endpoints, and in their timer's queue, oldest first, to be found when they expire. Only capture
time drives the timers, so the flows do not depend on how the packets were batched.
"""

import secrets
from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from idsctl.arrays import Array
from idsctl.compiled import Record, kernel, step
from idsctl.flows.columns import TCP_FLAGS
from idsctl.inputs.capture.records import ACK, FLOW, SECOND, SYN, TCP, record

MOST_OPEN_FLOWS = 1_000_000
BATCH_FLOWS = 16_384


class End(IntEnum):
    OPEN = 0
    FIN = 1
    RESET = 2
    UNANSWERED = 3
    IDLE = 4
    ACTIVE = 5
    REUSED = 6
    TABLE_FULL = 7
    END_OF_CAPTURE = 8


# Zeek's timeouts. Each timer's queue begins and ends at the slot with the timer's own number.
_ATTEMPT, _CLOSED, _DATAGRAM, _CONNECTION = _TIMERS = (0, 1, 2, 3)
_TIMEOUTS = (5 * SECOND, 5 * SECOND, 60 * SECOND, 300 * SECOND)
_LONGEST_FLOW = 1800 * SECOND
_PACKETS_TO_TURN_BACK = 10_000
_NO_SLOT = 0
_FINS, _SYNS, _RSTS = (TCP_FLAGS.index(flag) for flag in ("fin", "syn", "rst"))

_STATE = record(
    seed=np.uint64,  # Random, so that no capture can be built to collide in the hash table.
    packets=np.int64,
    previous=np.int64,  # The time of the packet before.
    latest=np.int64,
    in_step=np.int64,  # The number of the last packet that was not far behind the latest time.
    clock=np.int64,  # Follows capture time forwards, and never steps back with it.
    swept=np.int64,
    unused=np.int32,  # Slots from here on have never held a flow.
    free=np.int32,  # The first of the slots that did, linked through `chained`.
    ended=np.int32,
)


class Meter:
    def __init__(self, capacity: int = MOST_OPEN_FLOWS) -> None:
        self._flows = np.zeros(len(_TIMERS) + capacity, FLOW)
        self._flows["older"][list(_TIMERS)] = self._flows["newer"][list(_TIMERS)] = _TIMERS
        self._buckets = np.zeros(1 << capacity.bit_length(), np.int32)
        self._ended = np.empty(BATCH_FLOWS, FLOW)
        self._state = np.zeros(1, _STATE)
        self._state["seed"] = secrets.randbits(64) | 1
        self._state["unused"] = len(_TIMERS)

    def feed(self, packets: Array) -> Iterator[Array]:
        """Meter the packets, yielding ended flows whenever a batch of them is full."""
        while len(packets):
            packets = packets[
                _meter(packets, self._flows, self._buckets, self._state, self._ended) :
            ]
            if len(packets):
                yield self.take_ended()

    def take_ended(self) -> Array:
        ended, self._ended = self._ended[: self._state["ended"][0]], np.empty_like(self._ended)
        self._state["ended"] = 0
        return ended

    def finish(self) -> Iterator[Array]:
        """Yield the flows not yet taken, then the open ones in order of their last packet."""
        yield self.take_ended()
        used = self._flows[len(_TIMERS) : self._state["unused"][0]]
        slots = np.flatnonzero(used["end_reason"] == End.OPEN)
        slots = slots[np.lexsort((used["first_packet"][slots], used["last"][slots]))]
        for first in range(0, len(slots), BATCH_FLOWS):
            batch = used.take(slots[first : first + BATCH_FLOWS])
            _end_all(batch)
            yield batch


@kernel
def _meter(packets: Array, flows: Array, buckets: Array, states: Array, ended: Array) -> int:
    """Meter packets until `ended` is full, and return how many were taken."""
    state = states[0]
    for index in range(len(packets)):
        packet = packets[index]
        _advance_clock(state, packet.time)
        if state.clock - state.swept >= SECOND:
            _sweep(flows, buckets, state, ended)
        if state.ended == len(ended):  # A packet may end one flow: its forerunner, or the oldest.
            return index

        bucket = _hash(packet, state.seed) & (len(buckets) - 1)
        slot = buckets[bucket]
        while slot != _NO_SLOT and not _belongs(packet, flows[slot]):
            slot = flows[slot].chained

        reverse = packet.is_reply
        reason = End.OPEN if slot == _NO_SLOT else _ends_before(flows[slot], packet)
        if reason != End.OPEN:
            if reason == End.ACTIVE:  # The same conversation goes on, between the same roles.
                reverse = not _same(packet.src, flows[slot].src)
            _end(slot, reason, flows, buckets, state, ended)
            slot = _NO_SLOT
        if slot == _NO_SLOT:
            if state.free == _NO_SLOT and state.unused == len(flows):
                _end(_oldest(flows), End.TABLE_FULL, flows, buckets, state, ended)
            slot = _open(packet, reverse, bucket, flows, buckets, state)
        _credit(flows[slot], packet)
        _restart_timer(slot, flows, state.clock)
        state.previous = packet.time
        state.packets += 1
    return len(packets)


@kernel
def _end_all(flows: Array) -> None:
    for index in range(len(flows)):
        _conclude(flows[index], End.END_OF_CAPTURE)


# Finding a packet's flow


@step
def _hash(packet: Record, seed: np.uint64) -> int:
    """The same for both directions."""
    both = _hash_endpoint(packet.src, seed) + _hash_endpoint(packet.dst, seed)
    return int((both + packet.protocol) * seed >> np.uint64(33))


@step
def _hash_endpoint(endpoint: Record, seed: np.uint64) -> np.uint64:
    mixed = seed
    for word in (endpoint.high, endpoint.low, np.uint64(endpoint.port)):
        mixed = (mixed ^ word) * seed
        mixed ^= mixed >> np.uint64(32)
    return mixed


@step
def _same(one: Record, other: Record) -> bool:
    return bool(one.low == other.low and one.port == other.port and one.high == other.high)


@step
def _belongs(packet: Record, flow: Record) -> bool:
    return packet.protocol == flow.protocol and (
        (_same(packet.src, flow.src) and _same(packet.dst, flow.dst))
        or (_same(packet.src, flow.dst) and _same(packet.dst, flow.src))
    )


# Opening


@step
def _open(
    packet: Record, reverse: bool, bucket: int, flows: Array, buckets: Array, state: Record
) -> int:
    slot = int(state.free)
    if slot == _NO_SLOT:
        slot = int(state.unused)
        state.unused += 1
    else:
        state.free = flows[slot].chained
    flows[slot] = flows[_NO_SLOT]  # A queue's end, whose counts are all 0.
    flow = flows[slot]
    flow.src = packet.dst if reverse else packet.src
    flow.dst = packet.src if reverse else packet.dst
    flow.protocol = packet.protocol
    flow.first_packet = state.packets
    flow.start = flow.last = packet.time
    flow.bucket, flow.chained = bucket, buckets[bucket]
    buckets[bucket] = slot
    _enqueue(slot, _ATTEMPT, flows, state.clock)
    return slot


# Crediting


@step
def _credit(flow: Record, packet: Record) -> None:
    forward = _same(packet.src, flow.src)
    side = flow.fwd if forward else flow.bwd
    earlier = flow.fwd.packets + flow.bwd.packets
    if earlier:
        _observe(flow.gap, max(0, packet.time - flow.last) / SECOND, earlier)
    if side.packets:
        _observe(side.gap, max(0, packet.time - side.last) / SECOND, side.packets)
    else:
        side.first_window = packet.window
    flow.start = min(flow.start, packet.time)
    flow.last = max(flow.last, packet.time)
    side.last = max(side.last, packet.time)

    side.packets += 1
    side.bytes += packet.ip_bytes
    side.header_bytes += packet.header_bytes
    side.payload_bytes += packet.payload_bytes
    side.data_packets += packet.payload_bytes > 0
    _observe(side.payload, float(packet.payload_bytes), side.packets)
    for bit in range(len(TCP_FLAGS)):
        side.flags[bit] += packet.flags >> bit & 1
    if forward and packet.flags & SYN:
        flow.syn_sequence = packet.sequence


@step
def _observe(series: Record, value: float, count: int) -> None:
    """Welford's update, which stays exact for near-equal values. `count` includes this one."""
    series.min = value if count == 1 else min(series.min, value)
    series.max = max(series.max, value)
    distance = value - series.mean
    series.mean += distance / count
    series.squares += distance * (value - series.mean)


# Timers


@step
def _timer(flow: Record) -> int:
    if flow.protocol != TCP:
        return _DATAGRAM
    if _was_reset(flow) or _was_finished(flow):
        return _CLOSED  # It lingers for the last ACK and for retransmissions.
    only_syns = flow.bwd.packets == 0 and flow.fwd.flags[_SYNS] == flow.fwd.packets
    return _ATTEMPT if only_syns else _CONNECTION


@step
def _restart_timer(slot: int, flows: Array, clock: int) -> None:
    """Queues are in order to within a second only, which spares most packets the relinking."""
    flow = flows[slot]
    timer = _timer(flow)
    if timer != flow.timer or (timer != _ATTEMPT and clock - flow.touched >= SECOND):
        _dequeue(slot, flows)
        _enqueue(slot, timer, flows, clock)


@step
def _enqueue(slot: int, timer: int, flows: Array, clock: int) -> None:
    flow, queue = flows[slot], flows[timer]
    flow.timer, flow.touched = timer, clock
    flow.older, flow.newer = queue.older, timer
    flows[queue.older].newer = slot
    queue.older = slot


@step
def _dequeue(slot: int, flows: Array) -> None:
    flow = flows[slot]
    flows[flow.older].newer = flow.newer
    flows[flow.newer].older = flow.older


@step
def _advance_clock(state: Record, time: int) -> None:
    """Follow only times that two packets in a row have reached, so one wild time ends no flow.

    A packet that meets a full batch comes here twice, so the second call must change nothing.
    """
    if not state.packets:
        state.latest = time
    agreed = min(time, state.previous)
    if agreed > state.latest:
        state.clock += min(agreed - state.latest, _LONGEST_FLOW)
        state.latest = agreed
    if state.packets - state.in_step > _PACKETS_TO_TURN_BACK and _is_behind(state, time):
        state.latest = time  # Captures joined end to end, the later one first.
    if not _is_behind(state, time):
        state.in_step = state.packets


@step
def _is_behind(state: Record, time: int) -> bool:
    return bool(time < state.latest - _LONGEST_FLOW)


@step
def _has_timed_out(flow: Record, time: int) -> bool:
    since = flow.start if flow.timer == _ATTEMPT else flow.last
    return bool(abs(time - since) > _TIMEOUTS[flow.timer])


@step
def _sweep(flows: Array, buckets: Array, state: Record, ended: Array) -> None:
    for timer in _TIMERS:
        queue, expired = flows[timer], state.clock - _TIMEOUTS[timer] - SECOND
        while queue.newer != timer and flows[queue.newer].touched < expired:
            slot = queue.newer
            if state.ended == len(ended):
                return
            if _has_timed_out(flows[slot], state.latest):
                _end(slot, End.IDLE, flows, buckets, state, ended)
            else:  # Its packet was the first after a pause, which the clock had yet to believe.
                _dequeue(slot, flows)
                _enqueue(slot, timer, flows, state.clock)
    state.swept = state.clock


@step
def _oldest(flows: Array) -> int:
    """The flow nearest to its timeout, so that a flood pushes out its own before any other."""
    oldest, soonest = _NO_SLOT, 0
    for timer in _TIMERS:
        slot = int(flows[timer].newer)
        due = flows[slot].touched + _TIMEOUTS[timer]
        if slot != timer and (oldest == _NO_SLOT or due < soonest):
            oldest, soonest = slot, due
    return oldest


# Ending


@step
def _was_reset(flow: Record) -> bool:
    return bool(flow.fwd.flags[_RSTS] or flow.bwd.flags[_RSTS])


@step
def _was_finished(flow: Record) -> bool:
    return bool(flow.fwd.flags[_FINS] and flow.bwd.flags[_FINS])


@step
def _ends_before(flow: Record, packet: Record) -> End:
    """Why the packet cannot join the flow that has its endpoints, or OPEN if it can."""
    if _has_timed_out(flow, packet.time):
        return End.IDLE
    if packet.flags & (SYN | ACK) == SYN and not _is_own_syn(flow, packet):
        return End.REUSED
    return End.ACTIVE if packet.time - flow.start > _LONGEST_FLOW else End.OPEN


@step
def _is_own_syn(flow: Record, packet: Record) -> bool:
    """Whether a SYN is a retransmission, or was recorded after the SYN-ACK that answers it."""
    if flow.timer == _CLOSED or not _same(packet.src, flow.src):
        return False
    if flow.fwd.flags[_SYNS]:
        return bool(packet.sequence == flow.syn_sequence)
    return bool(flow.bwd.flags[_SYNS])


@step
def _conclude(flow: Record, reason: End) -> None:
    if _was_finished(flow):
        reason = End.FIN
    elif _was_reset(flow):
        reason = End.RESET
    elif flow.timer == _ATTEMPT and reason == End.IDLE:
        reason = End.UNANSWERED
    flow.end_reason = reason.value


@step
def _end(slot: int, reason: End, flows: Array, buckets: Array, state: Record, ended: Array) -> None:
    flow = flows[slot]
    _conclude(flow, reason)
    ended[state.ended] = flow
    state.ended += 1

    _dequeue(slot, flows)
    before = buckets[flow.bucket]
    if before == slot:
        buckets[flow.bucket] = flow.chained
    else:
        while flows[before].chained != slot:
            before = flows[before].chained
        flows[before].chained = flow.chained
    flow.chained, state.free = state.free, slot
