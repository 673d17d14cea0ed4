"""Adding a packet to a flow's running sums. A packet from the past makes a gap of 0."""

from idsctl._internal.arrays import Array
from idsctl._internal.jit import Record, inline
from idsctl.flows.columns import SYN, TCP_FLAGS
from idsctl.readers.capture.records import SECOND

_LONGEST_GAP_IN_BURST = 5 * SECOND


@inline
def credit(flow: Record, early: Array, packet: Record, forward: bool) -> None:
    earlier = flow.fwd.packets + flow.bwd.packets
    gap = max(0, packet.time - flow.last) / SECOND
    if earlier:
        _observe(flow.gap, gap, earlier)
    else:
        flow.first_flags = packet.flags
    if earlier < len(early):
        kept = early[earlier]
        kept.size, kept.gap, kept.flags = packet.ip_bytes, gap, packet.flags
        kept.direction = 1 if forward else -1
    flow.start = min(flow.start, packet.time)
    flow.last = max(flow.last, packet.time)
    _credit_side(flow.fwd if forward else flow.bwd, packet)


@inline
def _credit_side(side: Record, packet: Record) -> None:
    if side.packets:
        _observe(side.gap, max(0, packet.time - side.last) / SECOND, side.packets)
        if not packet.is_later_fragment:
            side.header_min = min(side.header_min, packet.header_bytes)
            side.last_window = packet.window
    else:
        side.first_window = side.last_window = packet.window
        side.header_min = packet.header_bytes
        # Without the SYN, what its number will have been.
        side.syn_sequence = packet.sequence - (0 if packet.flags & SYN else 1)
    side.last = max(side.last, packet.time)
    side.packets += 1
    side.bytes += packet.ip_bytes
    side.header_bytes += packet.header_bytes
    side.payload_bytes += packet.payload_bytes
    side.data_packets += packet.payload_bytes > 0
    _observe(side.payload, float(packet.payload_bytes), side.packets)
    for bit in range(len(TCP_FLAGS)):
        side.flags[bit] += packet.flags >> bit & 1


@inline
def note_pause(flow: Record, time: int) -> None:
    """Before a packet is credited: a long gap is idle time, and ends a burst of activity."""
    if time - flow.last > _LONGEST_GAP_IN_BURST:
        end_burst(flow)
        flow.pauses += 1
        _observe(flow.idle, (time - flow.last) / SECOND, flow.pauses)
        flow.burst_start = time
    elif not flow.pauses:
        flow.burst_start = min(flow.burst_start, time)


@inline
def end_burst(flow: Record) -> None:
    if flow.last > flow.burst_start:
        flow.bursts += 1
        _observe(flow.active, (flow.last - flow.burst_start) / SECOND, flow.bursts)


@inline
def _observe(series: Record, value: float, count: int) -> None:
    """Welford's update, which stays exact for near-equal values. `count` includes this one."""
    series.min = value if count == 1 else min(series.min, value)
    series.max = max(series.max, value)
    distance = value - series.mean
    series.mean += distance / count
    series.squares += distance * (value - series.mean)
