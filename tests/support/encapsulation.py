"""Every way that the meter knows of carrying an IP packet, built from the specifications."""

import random
from struct import pack

from packets import ETHERNET, UDP, Raw, ip

OUTER = "198.51.100.1", "198.51.100.2"
OUTER_V6 = "2001:db8:f::1", "2001:db8:f::2"
GRE, FRAGMENT = 47, 44


def is_v6(packet):
    return packet[0] >> 4 == 6


def ethertype(packet):
    return 0x86DD if is_v6(packet) else 0x0800


def typed(packet):
    return pack("!H", ethertype(packet)) + packet


def ethernet(packet, tags=b""):
    return bytes.fromhex("020000000002 020000000001") + tags + typed(packet)


def ethernet_of(kind, body):
    return bytes.fromhex("020000000002 020000000001") + pack("!H", kind) + body


def mpls(*labels):
    return b"".join(pack("!I", label << 12 | (label == labels[-1]) << 8 | 64) for label in labels)


def ppp(packet):
    return pack("!H", 0x57 if is_v6(packet) else 0x21) + packet


def pppoe(packet):
    return pack("!BBHH", 0x11, 0, 7, len(packet) + 2) + ppp(packet)


def snap(packet):
    return bytes.fromhex("aaaa03 000000") + typed(packet)


def wifi(packet, subtype=0, flags=0x01, more=0):
    return pack("BB", subtype << 4 | 0x08, flags) + bytes(22 + more) + snap(packet)


def nflog(packet, order):
    prefix = pack(f"{order}HH5s3x", 9, 10, b"drop")
    head = pack("!BxH", 10 if is_v6(packet) else 2, 1) + prefix
    return head + pack(f"{order}HH", 4 + len(packet), 9) + packet + bytes(-len(packet) % 4)


def gre(kind, body, checksum=False, key=False, sequence=False):
    flags = checksum << 15 | key << 13 | sequence << 12
    fields = bytes(4 * (checksum + key + sequence))
    return ethernet(ip(*OUTER, GRE, pack("!HH", flags, kind) + fields + body))


def udp(port, body, outer=OUTER):
    return ip(*outer, UDP, pack("!HHH2x", 50000, port, 8 + len(body)) + body)


def vxlan(packet, outer=OUTER):
    return udp(4789, pack("!B3xI", 0x08, 7 << 8) + ethernet(packet), outer)


def geneve(packet):
    option = pack("!HBB4x", 0x0102, 0x80, 1)
    return udp(6081, pack("!BxHI", 2, 0x6558, 7 << 8) + option + ethernet(packet))


def gtp(packet, extended=False):
    more = pack("!3xB", 0x85) + pack("!B2xB", 1, 0) if extended else b""
    header = pack("!BBHI", 0x34 if extended else 0x30, 255, len(more + packet), 7)
    return udp(2152, header + more + packet)


ON_ETHERNET = {
    "Ethernet": ethernet,
    "QinQ": lambda p: ethernet(p, pack("!4H", 0x88A8, 1, 0x8100, 2)),
    "VN-Tag": lambda p: ethernet(p, pack("!H4x", 0x8926)),
    "802.1BR": lambda p: ethernet(p, pack("!H6x", 0x893F)),
    "Arista": lambda p: ethernet(p, pack("!HHH8x", 0xD28B, 1, 0x10)),
    "MACsec": lambda p: ethernet(p, pack("!HB13x", 0x88E5, 0x20)) + bytes(16),
    "MAC in MAC": lambda p: ethernet_of(0x88E7, bytes(4) + ethernet(p)),
    "FabricPath": lambda p: ethernet_of(0x8903, bytes(2) + ethernet(p)),
    "SNAP": lambda p: ethernet_of(8 + len(p), snap(p)),
    "MPLS": lambda p: ethernet_of(0x8847, mpls(100, 200) + p),
    "pseudowire": lambda p: ethernet_of(0x8847, mpls(100) + bytes(4) + ethernet(p)),
    "bare pseudowire": lambda p: ethernet_of(0x8847, mpls(100) + ethernet(p)),
    "pseudowire to 60:..": lambda p: ethernet_of(0x8847, mpls(100) + b"\x60" + ethernet(p)[1:]),
    "PPPoE": lambda p: ethernet_of(0x8864, pppoe(p)),
    "IP in IPv4": lambda p: ethernet(ip(*OUTER, 41 if is_v6(p) else 4, p)),
    "IP in IPv6": lambda p: ethernet(ip(*OUTER_V6, 41 if is_v6(p) else 4, p)),
    "GRE": lambda p: gre(ethertype(p), p),
    "GRE with fields": lambda p: gre(0x6558, ethernet(p), checksum=True, key=True, sequence=True),
    "ERSPAN I": lambda p: gre(0x88BE, ethernet(p)),
    "ERSPAN II": lambda p: gre(0x88BE, pack("!B7x", 0x10) + ethernet(p), sequence=True),
    "ERSPAN III": lambda p: gre(
        0x22EB, pack("!B10xBB7x", 0x20, 1, 12) + ethernet(p), sequence=True
    ),
    "VXLAN": lambda p: ethernet(vxlan(p, OUTER_V6)),
    "Geneve": lambda p: ethernet(geneve(p)),
    "GTP-U": lambda p: ethernet(gtp(p)),
    "GTP-U extended, in VXLAN": lambda p: ethernet(vxlan(gtp(p, extended=True))),
}
WRAPPERS = {name: (ETHERNET, wrap) for name, wrap in ON_ETHERNET.items()} | {
    "loopback": (0, lambda p: pack("<I", 30 if is_v6(p) else 2) + p),
    "OpenBSD loopback": (108, lambda p: pack("!I", 24 if is_v6(p) else 2) + p),
    "PPP": (9, lambda p: b"\xff\x03" + ppp(p)),
    "compressed PPP": (9, lambda p: ppp(p)[1:]),
    "Cisco HDLC": (104, lambda p: b"\x0f\x00" + typed(p)),
    "PPPoE alone": (51, pppoe),
    "raw IP": (101, lambda p: p),
    "cooked": (113, lambda p: pack("!HHH8x", 0, 1, 6) + typed(p)),
    "cooked v2": (276, lambda p: pack("!H6xH10x", ethertype(p), 1) + p),
    "NFLOG": (239, lambda p: nflog(p, "<")),
    "big-endian NFLOG": (239, lambda p: nflog(p, ">")),
    "pflog": (117, lambda p: pack("BB62x", 61, 24 if is_v6(p) else 2) + p),
    "PKTAP": (258, lambda p: pack("<III96x", 108, 1, ETHERNET) + ethernet(p)),
    "802.11": (105, wifi),
    "802.11 with four addresses and QoS": (105, lambda p: wifi(p, 8, 0x03, more=8)),
    "radiotap, padded": (127, lambda p: pack("<xxHIB", 9, 2, 0x20) + wifi(p, 8, more=4)),
    "PPI": (192, lambda p: pack("<xxHI", 8, 105) + wifi(p)),
}
"""By name, the link type and the function that makes a frame of an IP packet."""


def fragments(packet, size, identification=1):
    """Split an IP packet into ones that carry `size` bytes, a multiple of 8."""
    header, body = (packet[:40], packet[40:]) if is_v6(packet) else (packet[:20], packet[20:])
    for at in range(0, len(body), size):
        part, more = body[at : at + size], at + size < len(body)
        if is_v6(packet):
            fixed = header[:4] + pack("!HB", 8 + len(part), FRAGMENT) + header[7:]
            yield fixed + pack("!BxHI", header[6], at | more, identification) + part
        else:
            fields = pack("!HHH", 20 + len(part), identification, more << 13 | at // 8)
            yield header[:2] + fields + header[8:] + part


def assortment(packets, seed):
    """Ethernet frames that carry the packets in any way, some in shuffled fragments."""
    draw, frames = random.Random(seed), []
    for number, packet in enumerate(packets):
        parts = list(fragments(packet.ip(), draw.choice([400, 1480]), number))
        wrap = draw.choice(list(ON_ETHERNET.values()))
        frames += [Raw(packet.time, wrap(part)) for part in draw.sample(parts, len(parts))]
    return frames
