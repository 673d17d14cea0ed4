"""Community ID, version 1 with seed 0, by which Zeek, Suricata and Wireshark know a flow."""

import struct
from binascii import b2a_base64
from functools import lru_cache
from hashlib import sha1
from socket import AF_INET, AF_INET6, inet_pton

from idsctl.flows.protocols import ICMP, ICMP_PAIRS, ICMPV6, ICMPV6_PAIRS, WITH_PORTS

_HOME_AGENT_DISCOVERY = (144, 145)
COUNTERPARTS = {
    protocol: dict(pairs) | {reply: request for request, reply in pairs}
    for protocol, pairs in {
        ICMP: ICMP_PAIRS,
        ICMPV6: (*ICMPV6_PAIRS, _HOME_AGENT_DISCOVERY),
    }.items()
}
"""By protocol and ICMP type, the type that goes the other way."""


def community_id(
    src_ip: str | None,
    dst_ip: str | None,
    protocol: int | None,
    src_port: int | None,
    dst_port: int | None,
) -> str | None:
    """Return a flow's Community ID, or None if a part of it is not known.

    For ICMP the ports are the type and the code.
    """
    source, destination = _packed(src_ip), _packed(dst_ip)
    if not source or len(source) != len(destination) or protocol is None:
        return None
    is_two_way, ports = True, b""
    if protocol in WITH_PORTS or protocol in COUNTERPARTS:
        if src_port is None or dst_port is None:
            return None
        if protocol in COUNTERPARTS:
            is_two_way = src_port in COUNTERPARTS[protocol]
            dst_port = COUNTERPARTS[protocol].get(src_port, dst_port)
        ports = struct.pack("!HH", src_port, dst_port)
    if is_two_way and (source, ports[:2]) > (destination, ports[2:]):
        source, destination, ports = destination, source, ports[2:] + ports[:2]
    flow = b"\0\0%b%b%c\0%b" % (source, destination, protocol, ports)
    return "1:" + b2a_base64(sha1(flow, usedforsecurity=False).digest(), newline=False).decode()


@lru_cache(maxsize=1 << 16)
def _packed(address: str | None) -> bytes:
    try:
        return inet_pton(AF_INET6 if ":" in address else AF_INET, address) if address else b""
    except (OSError, ValueError):
        return b""
