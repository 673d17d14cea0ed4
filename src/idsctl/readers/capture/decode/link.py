"""What comes before IP."""

from idsctl._internal.arrays import Array
from idsctl._internal.jit import inline
from idsctl.readers.capture.decode.layers import (
    Layer,
    Next,
    little_u16,
    of_ethertype,
    of_link_type,
    padded,
    u8,
    u16,
    u32,
)

_IP_FAMILIES = (2, 10, 23, 24, 28, 30)  # Every system has its own number for IPv6.
_NFLOG_PAYLOAD = 9
_SNAP = 0xAAAA_0300


@inline
def typed(data: Array, size: int) -> Next:
    """A header that ends in an ethertype."""
    return of_ethertype(u16(data, size - 2)), size


@inline
def time_tag(data: Array) -> Next:
    """Arista's, with a time of 48 or 64 bits."""
    return typed(data, 12 if u8(data, 3) >> 4 == 2 else 14)


@inline
def macsec(data: Array) -> Next:
    flags = u8(data, 0)
    return (Layer.ENCRYPTED_MACSEC, 0) if flags & 0x0C else typed(data, 16 if flags & 0x20 else 8)


@inline
def llc(data: Array) -> Next:
    if u32(data, 0) != _SNAP or u8(data, 4):  # Vendors number their protocols as they please.
        return Layer.NOT_IP, 0
    return typed(data, 8)


@inline
def mpls(data: Array) -> Next:
    """Nothing says what lies under the last label, so its first bytes have to."""
    if not u8(data, 2) & 1:
        return Layer.MPLS, 4
    if _seems_ethernet(data[4:]):
        return Layer.ETHERNET, 4
    return (Layer.IP, 4) if u8(data, 4) >> 4 in (4, 6) else (Layer.ETHERNET, 8)  # A control word.


@inline
def _seems_ethernet(data: Array) -> bool:
    at = 16 if u16(data, 12) == 0x8100 else 12
    ethertype, first = u16(data, at), u8(data, at + 2)
    return (ethertype == 0x0800 and first == 0x45) or (ethertype == 0x86DD and first >> 4 == 6)


@inline
def ppp(data: Array) -> Next:
    if u16(data, 0) in (0x0F00, 0x8F00):  # Cisco HDLC, which some writers label as PPP.
        return typed(data, 4)
    at = 2 if u16(data, 0) == 0xFF03 else 0
    is_compressed = u8(data, at) & 1
    protocol, size = (u8(data, at), at + 1) if is_compressed else (u16(data, at), at + 2)
    if protocol in (0x21, 0x57):
        return Layer.IP, size
    return Layer.MPLS if protocol in (0x281, 0x283) else Layer.NOT_IP, size


@inline
def cooked_v2(data: Array) -> Next:
    return of_ethertype(u16(data, 0)), 20


@inline
def loopback(data: Array) -> Next:
    """An address family in either byte order, or from some writers an ethertype."""
    return (Layer.IP, 4) if u8(data, 0) | u8(data, 3) in _IP_FAMILIES else typed(data, 4)


@inline
def nflog(data: Array) -> Next:
    """A list of attributes, in the writer's byte order. The first has a type under 256."""
    big_endian, at = u8(data, 6) == 0, 4
    while u8(data, 0) in _IP_FAMILIES and at < len(data):
        length = u16(data, at) if big_endian else little_u16(data, at)
        if u8(data, at + 2 + big_endian) == _NFLOG_PAYLOAD:
            return Layer.IP, at + 4
        at += max(4, padded(length))
    return Layer.NOT_IP, at


@inline
def pflog(data: Array) -> Next:
    return Layer.IP if u8(data, 1) in _IP_FAMILIES else Layer.NOT_IP, padded(u8(data, 0))


@inline
def pktap(data: Array) -> Next:
    return of_link_type(little_u16(data, 8)), little_u16(data, 0)


@inline
def radiotap(data: Array) -> Next:
    return Layer.WIFI, little_u16(data, 2)


@inline
def ppi(data: Array) -> Next:
    return of_link_type(little_u16(data, 4)), little_u16(data, 2)


@inline
def wifi(data: Array) -> Next:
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
