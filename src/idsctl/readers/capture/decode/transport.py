"""The headers that give a packet its ports, and a guess at which end is the server."""

from idsctl._internal.arrays import Array
from idsctl._internal.jit import Record, inline
from idsctl.flows.columns import ACK, SYN
from idsctl.flows.protocols import (
    FIRST_EPHEMERAL_PORT,
    FIRST_UNPRIVILEGED_PORT,
    ICMP,
    ICMP_PAIRS,
    ICMPV6_PAIRS,
)
from idsctl.readers.capture.decode.layers import Layer, Next, u8, u16, u32
from idsctl.readers.capture.decode.tunnel import of_udp_port

_SCTP_INIT, _SCTP_INIT_ACK = 1, 2


@inline
def tcp(data: Array, packet: Record) -> Next:
    _header(packet, u16(data, 0), u16(data, 2), max(20, (u8(data, 12) >> 4) * 4))
    packet.sequence, packet.flags, packet.window = u32(data, 4), u8(data, 13), u16(data, 14)
    # A packet that acknowledges nothing is no reply, whatever its ports: it may be a probe.
    packet.is_reply = bool(packet.flags & ACK) and (packet.flags & SYN != 0 or _seems_reply(packet))
    return Layer.METERED, 0


@inline
def udp(data: Array, packet: Record) -> Next:
    """The ports are no hint here: a reflected flood comes from a server's port, unasked."""
    _header(packet, u16(data, 0), u16(data, 2), 8)
    return of_udp_port(packet.dst.port), 8


@inline
def sctp(data: Array, packet: Record) -> Next:
    _header(packet, u16(data, 0), u16(data, 2), 12)
    chunk = u8(data, 12)
    packet.is_reply = chunk == _SCTP_INIT_ACK or (chunk != _SCTP_INIT and _seems_reply(packet))
    return Layer.METERED, 0


@inline
def icmp(data: Array, packet: Record) -> Next:
    """Types stand in for ports, as in Zeek, so that a request and its reply share a flow."""
    kind = u8(data, 0)
    _header(packet, kind, u8(data, 1), 8)
    for request, reply in ICMP_PAIRS if packet.protocol == ICMP else ICMPV6_PAIRS:
        if len(data) and kind in (request, reply):
            packet.is_reply = kind == reply
            packet.dst.port = request if packet.is_reply else reply
    return Layer.METERED, 0


@inline
def _header(packet: Record, src_port: int, dst_port: int, size: int) -> None:
    packet.src.port, packet.dst.port = src_port, dst_port
    packet.header_bytes = min(size, packet.payload_bytes)
    packet.payload_bytes -= packet.header_bytes


@inline
def _seems_reply(packet: Record) -> bool:
    """With the handshake missed: servers have privileged ports, and clients ephemeral ones."""
    src, dst = packet.src.port, packet.dst.port
    return bool(src < FIRST_UNPRIVILEGED_PORT <= dst or src < FIRST_EPHEMERAL_PORT <= dst)
