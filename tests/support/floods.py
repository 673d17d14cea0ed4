"""Spoofed floods and idle connections, as packets to write to a file."""

from ipaddress import ip_address

import numpy as np
from packets import TCP, Packet

from support.traffic import NOON, SERVER, talk


def flood(count, begin, seconds, protocol=TCP):
    sources = (str(ip_address("100.0.0.0") + (begin << 17) + n) for n in range(count))
    times = NOON + begin + (np.arange(count) + 0.5) * seconds / count
    return [
        Packet(time, (source, 1024), SERVER, protocol, flags="S")
        for time, source in zip(times, sources, strict=True)
    ]


def idle(second, client="10.0.0.1", server=SERVER):
    return [*talk(f"{second}>S {second}<SA {second}>A", client=(client, 40000), server=server)]


def in_time(*packets):
    return sorted(packets, key=lambda packet: packet.time)
