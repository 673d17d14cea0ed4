"""Decoding a frame layer by layer, down to its innermost IP packet."""

from idsctl._internal.arrays import Array
from idsctl._internal.jit import Record, inline, kernel
from idsctl.readers.capture.decode import ip, link, transport, tunnel
from idsctl.readers.capture.decode.layers import FIRST_LAYER, Layer, NextLayer, layer_of_link_type

_MAX_LAYERS = 256


@kernel
def decode(data: Array, frames: Array, packets: Array, outcomes: Array) -> int:
    """Write each frame's outcome, pack the metered ones into `packets`, and return their number."""
    count = 0
    for index in range(len(frames)):
        frame = frames[index]
        outcomes[index] = _decode_frame(data[frame.start : frame.end], frame, packets[count])
        count += outcomes[index] == Layer.METERED
    return count


@inline
def _decode_frame(data: Array, frame: Record, packet: Record) -> int:
    packet.time = frame.time
    packet.ip_bytes = packet.datagram = packet.carrier = 0
    layer, wire_bytes = layer_of_link_type(frame.link), frame.wire_bytes
    for _ in range(_MAX_LAYERS):
        if layer < FIRST_LAYER:
            break
        if layer == Layer.IP:
            layer, size = ip.ip(data, wire_bytes, packet)
            if size:  # What lies beyond the packet's length is padding.
                wire_bytes = packet.ip_bytes
                data = data[:wire_bytes]
        else:
            layer, size = _decode_layer(layer, data, packet)
        if size > len(data):
            layer = Layer.TRUNCATED
        data, wire_bytes = data[size:], wire_bytes - size
    if packet.ip_bytes:
        return Layer.METERED
    return layer if layer < FIRST_LAYER else Layer.MALFORMED


@inline
def _decode_layer(layer: int, data: Array, packet: Record) -> NextLayer:
    match layer:
        case Layer.ETHERNET:
            return link.ethertype_header(data, 14)
        case Layer.TCP:
            return transport.tcp(data, packet)
        case Layer.UDP:
            return transport.udp(data, packet)
        case Layer.ICMP:
            return transport.icmp(data, packet)
        case Layer.SCTP:
            return transport.sctp(data, packet)
        case Layer.IPV6_OPTIONS:
            return ip.options(data, packet)
        case Layer.IPV6_FRAGMENT:
            return ip.fragment(data, packet)
        case Layer.AUTHENTICATION:
            return ip.authentication(data, packet)
    return _decode_encapsulation(layer, data)


@inline
def _decode_encapsulation(layer: int, data: Array) -> NextLayer:
    """Decode a link or tunnel header, which only says where the packet is."""
    match layer:
        case Layer.VLAN:
            return link.ethertype_header(data, 4)
        case Layer.VN_TAG:
            return link.ethertype_header(data, 6)
        case Layer.DOT1BR:
            return link.ethertype_header(data, 8)
        case Layer.ARISTA_TIMESTAMP:
            return link.arista_timestamp(data)
        case Layer.MACSEC:
            return link.macsec(data)
        case Layer.PBB:
            return Layer.ETHERNET, 4
        case Layer.FABRIC_PATH:
            return Layer.ETHERNET, 2
        case Layer.LLC:
            return link.llc(data)
        case Layer.MPLS:
            return link.mpls(data)
        case Layer.PPPOE:
            return Layer.PPP, 6
        case Layer.PPP:
            return link.ppp(data)
        case Layer.LINUX_SLL:
            return link.ethertype_header(data, 16)
        case Layer.LINUX_SLL2:
            return link.linux_sll2(data)
        case Layer.LOOPBACK:
            return link.loopback(data)
        case Layer.NFLOG:
            return link.nflog(data)
        case Layer.PFLOG:
            return link.pflog(data)
        case Layer.PKTAP:
            return link.pktap(data)
        case Layer.WIFI:
            return link.wifi(data)
        case Layer.RADIOTAP:
            return link.radiotap(data)
        case Layer.PPI:
            return link.ppi(data)
        case Layer.GRE:
            return tunnel.gre(data)
        case Layer.ERSPAN_II:
            return Layer.ETHERNET, 8
        case Layer.ERSPAN_III:
            return tunnel.erspan_iii(data)
        case Layer.VXLAN:
            return tunnel.vxlan(data)
        case Layer.GENEVE:
            return tunnel.geneve(data)
        case Layer.GTP:
            return tunnel.gtp(data)
    return Layer.MALFORMED, 0
