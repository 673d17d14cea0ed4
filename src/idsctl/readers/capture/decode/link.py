"""Decoding the link layer: Ethernet, VLAN tags, MPLS, PPP, Wi-Fi and capture pseudo-headers."""

from idsctl._internal.arrays import Array
from idsctl._internal.jit import inline
from idsctl.readers.capture.decode.layers import (
    Layer,
    NextLayer,
    align4,
    layer_of_ethertype,
    layer_of_link_type,
    little_u16,
    u8,
    u16,
    u32,
)

_IP_FAMILIES = (2, 10, 23, 24, 28, 30)  # Every system has its own number for IPv6.
_NFLOG_PAYLOAD = 9
_SNAP = 0xAAAA_0300


@inline
def ethertype_header(data: Array, size: int) -> NextLayer:
    """Decode a header that ends in an ethertype, such as Ethernet or a VLAN tag."""
    return layer_of_ethertype(u16(data, size - 2)), size


@inline
def arista_timestamp(data: Array) -> NextLayer:
    """Decode Arista's timestamp header, whose time has 48 or 64 bits."""
    return ethertype_header(data, 12 if u8(data, 3) >> 4 == 2 else 14)


@inline
def macsec(data: Array) -> NextLayer:
    """Decode a MACsec tag, unless what follows it is encrypted."""
    flags = u8(data, 0)
    return (
        (Layer.ENCRYPTED_MACSEC, 0)
        if flags & 0x0C
        else ethertype_header(data, 16 if flags & 0x20 else 8)
    )


@inline
def llc(data: Array) -> NextLayer:
    """Decode an LLC header with SNAP."""
    if u32(data, 0) != _SNAP or u8(data, 4):  # Vendors number their protocols as they please.
        return Layer.NOT_IP, 0
    return ethertype_header(data, 8)


@inline
def mpls(data: Array) -> NextLayer:
    """Decode an MPLS label. Nothing says what lies under the last, so its first bytes decide."""
    if not u8(data, 2) & 1:
        return Layer.MPLS, 4
    if _looks_like_ethernet(data[4:]):
        return Layer.ETHERNET, 4
    return (Layer.IP, 4) if u8(data, 4) >> 4 in (4, 6) else (Layer.ETHERNET, 8)  # A control word.


@inline
def _looks_like_ethernet(data: Array) -> bool:
    at = 16 if u16(data, 12) == 0x8100 else 12
    ethertype, first = u16(data, at), u8(data, at + 2)
    return (ethertype == 0x0800 and first == 0x45) or (ethertype == 0x86DD and first >> 4 == 6)


@inline
def ppp(data: Array) -> NextLayer:
    """Decode a PPP or Cisco HDLC header."""
    if u16(data, 0) in (0x0F00, 0x8F00):  # Cisco HDLC, which some writers label as PPP.
        return ethertype_header(data, 4)
    at = 2 if u16(data, 0) == 0xFF03 else 0
    is_compressed = u8(data, at) & 1
    protocol, size = (u8(data, at), at + 1) if is_compressed else (u16(data, at), at + 2)
    if protocol in (0x21, 0x57):
        return Layer.IP, size
    return Layer.MPLS if protocol in (0x281, 0x283) else Layer.NOT_IP, size


@inline
def linux_sll2(data: Array) -> NextLayer:
    """Decode version 2 of the Linux cooked capture header."""
    return layer_of_ethertype(u16(data, 0)), 20


@inline
def loopback(data: Array) -> NextLayer:
    """Decode a BSD loopback header: an address family in either byte order, or an ethertype."""
    return (Layer.IP, 4) if u8(data, 0) | u8(data, 3) in _IP_FAMILIES else ethertype_header(data, 4)


@inline
def nflog(data: Array) -> NextLayer:
    """Decode NFLOG's attributes, in the writer's byte order. The first has a type under 256."""
    big_endian, at = u8(data, 6) == 0, 4
    while u8(data, 0) in _IP_FAMILIES and at < len(data):
        length = u16(data, at) if big_endian else little_u16(data, at)
        if u8(data, at + 2 + big_endian) == _NFLOG_PAYLOAD:
            return Layer.IP, at + 4
        at += max(4, align4(length))
    return Layer.NOT_IP, at


@inline
def pflog(data: Array) -> NextLayer:
    """Decode the log header of the pf firewall."""
    return Layer.IP if u8(data, 1) in _IP_FAMILIES else Layer.NOT_IP, align4(u8(data, 0))


@inline
def pktap(data: Array) -> NextLayer:
    """Decode Apple's PKTAP header."""
    return layer_of_link_type(little_u16(data, 8)), little_u16(data, 0)


@inline
def radiotap(data: Array) -> NextLayer:
    """Skip the radiotap header before an 802.11 frame."""
    return Layer.WIFI, little_u16(data, 2)


@inline
def ppi(data: Array) -> NextLayer:
    """Decode a Per-Packet Information header."""
    return layer_of_link_type(little_u16(data, 4)), little_u16(data, 2)


@inline
def wifi(data: Array) -> NextLayer:
    """Decode an 802.11 header. Only unencrypted data frames hold a packet."""
    kind, flags = u8(data, 0), u8(data, 1)
    if kind & 0x4F != 0x08:  # Anything but a data frame with a body.
        return Layer.NOT_IP, 0
    if flags & 0x40:
        return Layer.ENCRYPTED_WIFI, 0
    size = 30 if flags & 3 == 3 else 24  # Between two access points there is a fourth address.
    if kind & 0x80:
        size += 6 if flags & 0x80 else 2  # Quality of service, and perhaps high throughput.
    # A driver's padding, a mesh header or an aggregate's first header may come before the body.
    for body in range(size, size + 22, 2):
        if u32(data, body) == _SNAP:
            return Layer.LLC, body
    return Layer.NOT_IP, size
