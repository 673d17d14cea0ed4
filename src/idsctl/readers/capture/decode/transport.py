"""Decoding TCP, UDP, SCTP and ICMP: a packet's ports, and whether it is a reply."""

from idsctl._internal.arrays import Array
from idsctl._internal.jit import Record, inline
from idsctl.flows.columns import ACK, SYN
from idsctl.flows.protocols import ICMP, ICMP_PAIRS, ICMPV6_PAIRS
from idsctl.flows.server_side import is_from_server
from idsctl.readers.capture.decode.layers import Layer, NextLayer, u8, u16, u32
from idsctl.readers.capture.decode.tunnel import layer_of_udp_port

_SCTP_INIT, _SCTP_INIT_ACK = 1, 2
_is_from_server = inline(is_from_server)


@inline
def tcp(data: Array, packet: Record) -> NextLayer:
    """Decode a TCP header."""
    _set_transport(packet, u16(data, 0), u16(data, 2), max(20, (u8(data, 12) >> 4) * 4))
    packet.sequence, packet.flags, packet.window = u32(data, 4), u8(data, 13), u16(data, 14)
    # A packet that acknowledges nothing is no reply, whatever its ports: it may be a probe.
    packet.is_reply = bool(packet.flags & ACK) and (
        packet.flags & SYN != 0 or _is_from_server(packet.src.port, packet.dst.port)
    )
    return Layer.METERED, 0


@inline
def udp(data: Array, packet: Record) -> NextLayer:
    """Decode a UDP header. Its ports are no hint of a reply: a reflected flood comes from a
    server's port, unasked."""
    _set_transport(packet, u16(data, 0), u16(data, 2), 8)
    return layer_of_udp_port(packet.dst.port), 8


@inline
def sctp(data: Array, packet: Record) -> NextLayer:
    """Decode SCTP's common header and the type of its first chunk."""
    _set_transport(packet, u16(data, 0), u16(data, 2), 12)
    chunk = u8(data, 12)
    packet.is_reply = chunk == _SCTP_INIT_ACK or (
        chunk != _SCTP_INIT and _is_from_server(packet.src.port, packet.dst.port)
    )
    return Layer.METERED, 0


@inline
def icmp(data: Array, packet: Record) -> NextLayer:
    """Decode ICMP. Types stand in for ports, as in Zeek, so request and reply share a flow."""
    kind = u8(data, 0)
    _set_transport(packet, kind, u8(data, 1), 8)
    for request, reply in ICMP_PAIRS if packet.protocol == ICMP else ICMPV6_PAIRS:
        if len(data) and kind in (request, reply):
            packet.is_reply = kind == reply
            packet.dst.port = request if packet.is_reply else reply
    return Layer.METERED, 0


@inline
def _set_transport(packet: Record, src_port: int, dst_port: int, size: int) -> None:
    packet.src.port, packet.dst.port = src_port, dst_port
    packet.header_bytes = min(size, packet.payload_bytes)
    packet.payload_bytes -= packet.header_bytes
