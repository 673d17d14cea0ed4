"""From a frame's bytes to a packet record, with one function per protocol layer.

A layer reads `data[at:end]`, where `end` is the end of what was captured. Sizes come from the
headers, so a short snap length changes no count.
"""

from enum import IntEnum

from idsctl.arrays import Array
from idsctl.compiled import Record, byte, kernel, step
from idsctl.flows.addresses import IPV4_MAPPED
from idsctl.inputs.capture.records import ACK, ICMP, ICMPV6, SYN, TCP, UDP


class Outcome(IntEnum):
    DECODED = 0
    NOT_IP = 1
    UNSUPPORTED_LINK = 2
    MPLS = 3
    PPPOE = 4
    CUT_SHORT = 5
    MALFORMED = 6
    LATER_FRAGMENT = 7


_ETHERNET, _RAW_IP, _COOKED, _RAW_IPV4, _RAW_IPV6, _COOKED_V2 = 1, 101, 113, 228, 229, 276
_TYPE_IPV4, _TYPE_IPV6, _TYPE_PPPOE = 0x0800, 0x86DD, 0x8864
_TYPES_VLAN = (0x8100, 0x88A8, 0x9100)
_TYPES_MPLS = (0x8847, 0x8848)
_HOP_BY_HOP, _ROUTING, _FRAGMENT, _AUTHENTICATION, _DESTINATION_OPTIONS = 0, 43, 44, 51, 60
_FIRST_UNPRIVILEGED_PORT = 1024

# Echo, router discovery, timestamp, information and address mask.
_ICMP_PAIRS = ((8, 0), (10, 9), (13, 14), (15, 16), (17, 18))
# Echo, listener query, router discovery, neighbour discovery and node information.
_ICMPV6_PAIRS = ((128, 129), (130, 131), (133, 134), (135, 136), (139, 140))


@kernel
def decode(data: Array, frames: Array, packets: Array, outcomes: Array) -> int:
    """Write each frame's outcome, pack the decoded ones into `packets`, and return their number."""
    count = 0
    for index in range(len(frames)):
        frame, packet = frames[index], packets[count]
        packet.time = frame.time
        outcome = _link(data, frame, packet)
        outcomes[index] = outcome.value
        count += outcome == Outcome.DECODED
    return count


@step
def _u16(data: Array, at: int) -> int:
    return byte(data, at) << 8 | byte(data, at + 1)


@step
def _u32(data: Array, at: int) -> int:
    return _u16(data, at) << 16 | _u16(data, at + 2)


@step
def _u64(data: Array, at: int) -> int:
    return _u32(data, at) << 32 | _u32(data, at + 4)


@step
def _link(data: Array, frame: Record, packet: Record) -> Outcome:
    at, end = int(frame.start), int(frame.end)
    if frame.link == _ETHERNET:
        header, type_at = 14, 12
    elif frame.link == _COOKED:
        header, type_at = 16, 14
    elif frame.link == _COOKED_V2:
        header, type_at = 20, 0
    elif frame.link in (_RAW_IP, _RAW_IPV4, _RAW_IPV6):
        header, type_at = 0, 0
    else:
        return Outcome.UNSUPPORTED_LINK
    if end - at <= header:
        return Outcome.CUT_SHORT
    if header:
        ethertype = _u16(data, at + type_at)
    else:
        ethertype = _TYPE_IPV6 if data[at] >> 4 == 6 else _TYPE_IPV4
    return _network(data, at + header, end, at + frame.wire_bytes, ethertype, packet)


@step
def _network(
    data: Array, at: int, end: int, wire_end: int, ethertype: int, packet: Record
) -> Outcome:
    while ethertype in _TYPES_VLAN:
        if end - at < 4:
            return Outcome.CUT_SHORT
        ethertype = _u16(data, at + 2)
        at += 4
    if ethertype == _TYPE_IPV4:
        return _ipv4(data, at, end, wire_end, packet)
    if ethertype == _TYPE_IPV6:
        return _ipv6(data, at, end, wire_end, packet)
    if ethertype in _TYPES_MPLS:
        return Outcome.MPLS
    return Outcome.PPPOE if ethertype == _TYPE_PPPOE else Outcome.NOT_IP


@step
def _ipv4(data: Array, at: int, end: int, wire_end: int, packet: Record) -> Outcome:
    if end - at < 20:
        return Outcome.CUT_SHORT
    header = (byte(data, at) & 0x0F) * 4
    length = _u16(data, at + 2) or wire_end - at  # Segmentation offload leaves the length 0.
    if data[at] >> 4 != 4 or not 20 <= header <= length:
        return Outcome.MALFORMED
    if _u16(data, at + 6) & 0x1FFF:
        return Outcome.LATER_FRAGMENT
    packet.src.high, packet.src.low = 0, IPV4_MAPPED | _u32(data, at + 12)
    packet.dst.high, packet.dst.low = 0, IPV4_MAPPED | _u32(data, at + 16)
    packet.ip_bytes = length
    packet.protocol = data[at + 9]
    return _transport(data, at + header, end, length - header, packet)


@step
def _ipv6(data: Array, at: int, end: int, wire_end: int, packet: Record) -> Outcome:
    if end - at < 40:
        return Outcome.CUT_SHORT
    if data[at] >> 4 != 6:
        return Outcome.MALFORMED
    packet.src.high, packet.src.low = _u64(data, at + 8), _u64(data, at + 16)
    packet.dst.high, packet.dst.low = _u64(data, at + 24), _u64(data, at + 32)
    length = 40 + (_u16(data, at + 4) or wire_end - at - 40)  # 0 in a jumbogram.
    packet.ip_bytes = length

    ip_end, following = at + length, byte(data, at + 6)
    at += 40
    while following in (_HOP_BY_HOP, _ROUTING, _FRAGMENT, _AUTHENTICATION, _DESTINATION_OPTIONS):
        if end - at < 8:
            return Outcome.CUT_SHORT
        if following == _FRAGMENT:
            if _u16(data, at + 2) >> 3:
                return Outcome.LATER_FRAGMENT
            size = 8
        elif following == _AUTHENTICATION:
            size = (byte(data, at + 1) + 2) * 4
        else:
            size = (byte(data, at + 1) + 1) * 8
        following = byte(data, at)
        at += size
    packet.protocol = following
    return _transport(data, at, end, ip_end - at, packet)


@step
def _transport(data: Array, at: int, end: int, length: int, packet: Record) -> Outcome:
    """`length` is the transport layer's size by the IP header, which leaves out any padding."""
    packet.src.port = packet.dst.port = 0
    packet.header_bytes = packet.flags = packet.window = packet.sequence = 0
    packet.is_reply = False
    outcome = Outcome.DECODED  # Any other protocol is metered by its addresses alone.
    if packet.protocol == TCP:
        outcome = _tcp(data, at, end, packet)
    elif packet.protocol == UDP:
        outcome = _udp(data, at, end, packet)
    elif packet.protocol in (ICMP, ICMPV6):
        outcome = _icmp(data, at, end, packet)
    if length < 0:
        return Outcome.MALFORMED
    packet.payload_bytes = max(0, length - packet.header_bytes)
    return outcome


@step
def _tcp(data: Array, at: int, end: int, packet: Record) -> Outcome:
    if end - at < 16:
        return Outcome.CUT_SHORT
    packet.src.port, packet.dst.port = _u16(data, at), _u16(data, at + 2)
    packet.sequence = _u32(data, at + 4)
    packet.header_bytes = max(20, (byte(data, at + 12) >> 4) * 4)
    packet.flags = data[at + 13]
    packet.window = _u16(data, at + 14)
    if packet.flags & SYN:
        packet.is_reply = packet.flags & ACK != 0
    else:  # With the handshake missed, the ports are the only hint at which side is the server.
        packet.is_reply = packet.src.port < _FIRST_UNPRIVILEGED_PORT <= packet.dst.port
    return Outcome.DECODED


@step
def _udp(data: Array, at: int, end: int, packet: Record) -> Outcome:
    if end - at < 4:
        return Outcome.CUT_SHORT
    packet.src.port, packet.dst.port = _u16(data, at), _u16(data, at + 2)
    packet.header_bytes = 8
    return Outcome.DECODED


@step
def _icmp(data: Array, at: int, end: int, packet: Record) -> Outcome:
    """Types stand in for ports, as in Zeek, so that a request and its reply share a flow."""
    if end - at < 2:
        return Outcome.CUT_SHORT
    packet.src.port, packet.dst.port = data[at], data[at + 1]
    packet.header_bytes = 8
    for request, reply in _ICMP_PAIRS if packet.protocol == ICMP else _ICMPV6_PAIRS:
        if data[at] in (request, reply):
            packet.is_reply = data[at] == reply
            packet.dst.port = request if packet.is_reply else reply
    return Outcome.DECODED
