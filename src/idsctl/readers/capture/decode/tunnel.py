"""Decoding tunnels. If one holds no valid IP packet, the outer packet is metered."""

from idsctl._internal.arrays import Array
from idsctl._internal.jit import inline
from idsctl.readers.capture.decode.layers import Layer, NextLayer, layer_of_ethertype, u8, u16

_GTP_DATA = 255


@inline
def layer_of_udp_port(port: int) -> int:
    """Return the tunnel that a UDP destination port announces, if any."""
    if port in (4789, 8472):  # Linux took the second before the first was assigned.
        return Layer.VXLAN
    if port == 6081:
        return Layer.GENEVE
    if port == 2152:
        return Layer.GTP
    return Layer.METERED


@inline
def gre(data: Array) -> NextLayer:
    """Decode a GRE header."""
    flags, layer, size = u16(data, 0), layer_of_ethertype(u16(data, 2)), 4
    for field in (0xC000, 0x2000, 0x1000, 0x0080):  # Checksum, key, sequence, acknowledgement.
        size += 4 if flags & field else 0
    if layer == Layer.ERSPAN_II and not flags & 0x1000:  # Type I has neither sequence nor header.
        return Layer.ETHERNET, size
    return layer, size


@inline
def erspan_iii(data: Array) -> NextLayer:
    """Decode an ERSPAN type III header."""
    last = u16(data, 10)
    return Layer.IP if last >> 10 & 0x1F == 2 else Layer.ETHERNET, 20 if last & 1 else 12


@inline
def vxlan(data: Array) -> NextLayer:
    """Decode a VXLAN header."""
    return Layer.ETHERNET if u8(data, 0) & 0x08 else Layer.METERED, 8


@inline
def geneve(data: Array) -> NextLayer:
    """Decode a Geneve header with its options."""
    version, option_words = divmod(u8(data, 0), 64)
    return Layer.METERED if version else layer_of_ethertype(u16(data, 2)), 8 + 4 * option_words


@inline
def gtp(data: Array) -> NextLayer:
    """Decode a GTP-U header with its extensions."""
    flags = u8(data, 0)
    if flags >> 4 != 3 or u8(data, 1) != _GTP_DATA:
        return Layer.METERED, 0
    size = 12 if flags & 7 else 8
    while flags & 4 and u8(data, size - 1) and u8(data, size):  # Each extension names the next.
        size += 4 * u8(data, size)
    return Layer.IP, size
