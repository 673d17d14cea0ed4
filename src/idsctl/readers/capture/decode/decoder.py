"""Walking a frame's layers down to its innermost IP packet."""

from idsctl._internal.arrays import Array
from idsctl._internal.jit import Record, inline, kernel
from idsctl.readers.capture.decode import ip, link, transport, tunnel
from idsctl.readers.capture.decode.layers import FIRST_LAYER, Layer, Next, of_link_type

_MOST_LAYERS = 256


@kernel
def decode(data: Array, frames: Array, packets: Array, outcomes: Array) -> int:
    """Write each frame's outcome, pack the metered ones into `packets`, and return their number."""
    count = 0
    for index in range(len(frames)):
        frame = frames[index]
        outcomes[index] = _walk(data[frame.start : frame.end], frame, packets[count])
        count += outcomes[index] == Layer.METERED
    return count


@inline
def _walk(data: Array, frame: Record, packet: Record) -> int:
    packet.time = frame.time
    packet.ip_bytes = packet.datagram = packet.carrier = 0
    layer, room = of_link_type(frame.link), frame.wire_bytes
    for _ in range(_MOST_LAYERS):
        if layer < FIRST_LAYER:
            break
        if layer == Layer.IP:
            layer, size = ip.ip(data, room, packet)
            if size:  # What lies beyond the packet's length is padding.
                room = packet.ip_bytes
                data = data[:room]
        else:
            layer, size = _header(layer, data, packet)
        if size > len(data):
            layer = Layer.CUT_SHORT
        data, room = data[size:], room - size
    if packet.ip_bytes:
        return Layer.METERED
    return layer if layer < FIRST_LAYER else Layer.MALFORMED


@inline
def _header(layer: int, data: Array, packet: Record) -> Next:
    match layer:
        case Layer.ETHERNET:
            return link.typed(data, 14)
        case Layer.TCP:
            return transport.tcp(data, packet)
        case Layer.UDP:
            return transport.udp(data, packet)
        case Layer.ICMP:
            return transport.icmp(data, packet)
        case Layer.SCTP:
            return transport.sctp(data, packet)
        case Layer.OPTIONS:
            return ip.options(data, packet)
        case Layer.FRAGMENT:
            return ip.fragment(data, packet)
        case Layer.AUTHENTICATION:
            return ip.authentication(data, packet)
    return _wrapper(layer, data)


@inline
def _wrapper(layer: int, data: Array) -> Next:
    """The layers that say nothing of the packet but where it is."""
    match layer:
        case Layer.VLAN:
            return link.typed(data, 4)
        case Layer.VN_TAG:
            return link.typed(data, 6)
        case Layer.LONG_TAG:
            return link.typed(data, 8)
        case Layer.TIME_TAG:
            return link.time_tag(data)
        case Layer.MACSEC:
            return link.macsec(data)
        case Layer.BACKBONE:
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
        case Layer.COOKED:
            return link.typed(data, 16)
        case Layer.COOKED_V2:
            return link.cooked_v2(data)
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
