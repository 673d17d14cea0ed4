"""Where flows are cut, by either profile.

`standard` follows Zeek. `cic-legacy` follows the CICFlowMeter that wrote the public CIC data sets,
quirks included, since a model that learned from those has learned the quirks too.
"""

from enum import IntEnum

from idsctl._internal.jit import Record, inline
from idsctl.flows.columns import ACK, FIN, SYN, TCP_FLAGS
from idsctl.flows.protocols import TCP, UDP
from idsctl.readers.capture.records import SECOND, same_address, same_endpoint


class EndReason(IntEnum):
    OPEN = 0
    FIN = 1
    RESET = 2
    UNANSWERED = 3
    IDLE = 4
    ACTIVE = 5
    REUSED = 6
    TABLE_FULL = 7
    END_OF_CAPTURE = 8


# A legacy flow that has been written is remembered, for the direction of the one that continues it.
ATTEMPT, CLOSED, DATAGRAM, CONNECTION, LEGACY, REMEMBERED = TIMERS = (0, 1, 2, 3, 4, 5)
TIMEOUTS = tuple(seconds * SECOND for seconds in (5, 5, 60, 300, 120, 3600))
LONGEST_FLOW = 1800 * SECOND

_FINS, _SYNS, _RSTS = (TCP_FLAGS.index(flag) for flag in ("fin", "syn", "rst"))


@inline
def as_legacy(packet: Record) -> None:
    """The original knew TCP and UDP only, and took every first packet's sender for the source."""
    packet.is_reply = False
    if packet.protocol not in (TCP, UDP):
        packet.protocol = packet.src.port = packet.dst.port = 0
        packet.header_bytes = packet.payload_bytes = 0


@inline
def is_forward(flow: Record, packet: Record, legacy: bool) -> bool:
    if legacy:  # Even a server's packet, if it opens a continuation.
        return flow.fwd.packets == 0 or same_address(packet.src, flow.src)
    return same_endpoint(packet.src, flow.src)


@inline
def timer_of(flow: Record, legacy: bool) -> int:
    if legacy:
        return LEGACY
    if flow.protocol != TCP:
        return DATAGRAM
    if _was_reset(flow) or _was_finished(flow):
        return CLOSED  # It lingers for the last ACK and for retransmissions.
    only_syns = flow.bwd.packets == 0 and flow.fwd.flags[_SYNS] == flow.fwd.packets
    return ATTEMPT if only_syns else CONNECTION


@inline
def runs_from_start(timer: int) -> bool:
    """The other timers run from a flow's last packet."""
    return timer in (ATTEMPT, LEGACY, REMEMBERED)


@inline
def has_timed_out(flow: Record, time: int) -> bool:
    """Also if time has stepped that far back."""
    since = flow.start if runs_from_start(flow.timer) else flow.last
    return bool(abs(time - since) > TIMEOUTS[flow.timer])


@inline
def ends_before(flow: Record, packet: Record, legacy: bool) -> EndReason:
    """Why the packet cannot join the flow that has its endpoints, or OPEN if it can.

    After ACTIVE the same conversation goes on, between the same roles.
    """
    if legacy:
        if abs(packet.time - flow.start) > TIMEOUTS[REMEMBERED]:
            return EndReason.IDLE
        return (
            EndReason.ACTIVE
            if flow.timer != LEGACY or has_timed_out(flow, packet.time)
            else EndReason.OPEN
        )
    if has_timed_out(flow, packet.time):
        return EndReason.IDLE
    if packet.flags & SYN and not (
        _is_own_syn_ack(flow, packet) if packet.flags & ACK else _is_own_syn(flow, packet)
    ):
        return EndReason.REUSED
    return EndReason.ACTIVE if packet.time - flow.start > LONGEST_FLOW else EndReason.OPEN


@inline
def ends_with(flow: Record, packet: Record, legacy: bool) -> bool:
    """Whether the packet, which is not yet credited, will be the flow's last."""
    return bool(legacy and packet.flags & FIN and flow.fwd.packets)


@inline
def end_reason(flow: Record, cause: EndReason, legacy: bool) -> EndReason:
    """What the flow says of itself counts for more than what made the meter end it."""
    if legacy:
        return EndReason.ACTIVE if cause == EndReason.IDLE else cause
    if _was_finished(flow):
        return EndReason.FIN
    if _was_reset(flow):
        return EndReason.RESET
    return EndReason.UNANSWERED if flow.timer == ATTEMPT and cause == EndReason.IDLE else cause


@inline
def _is_own_syn(flow: Record, packet: Record) -> bool:
    """Whether a SYN is a retransmission, or was recorded after the rest of its handshake."""
    if flow.timer == CLOSED or not same_endpoint(packet.src, flow.src):
        return False
    is_awaited = flow.bwd.flags[_SYNS] and not flow.fwd.flags[_SYNS]
    return bool(is_awaited or (flow.fwd.packets and packet.sequence == flow.fwd.syn_sequence))


@inline
def _is_own_syn_ack(flow: Record, packet: Record) -> bool:
    """Once a flow has closed, only a retransmission is. Any other answers a SYN yet to be seen."""
    side = flow.fwd if same_endpoint(packet.src, flow.src) else flow.bwd
    return bool(flow.timer != CLOSED or not side.packets or packet.sequence == side.syn_sequence)


@inline
def _was_reset(flow: Record) -> bool:
    return bool(flow.fwd.flags[_RSTS] or flow.bwd.flags[_RSTS])


@inline
def _was_finished(flow: Record) -> bool:
    return bool(flow.fwd.flags[_FINS] and flow.bwd.flags[_FINS])
