"""The meter's rules for TCP and UDP as the manual states them, in plain Python."""

from itertools import pairwise
from statistics import fmean, stdev

from packets import TCP


class Flow:
    def __init__(self, packet, reverse):
        self.src, self.dst = (packet.dst, packet.src) if reverse else (packet.src, packet.dst)
        self.packets = []

    def side(self, forward):
        return [packet for packet in self.packets if (packet.src == self.src) == forward]

    def flagged(self, flag, forward):
        return [packet for packet in self.side(forward) if flag in packet.flags]

    def is_closed(self):
        finished = self.flagged("F", True) and self.flagged("F", False)
        return finished or any("R" in packet.flags for packet in self.packets)

    def has_timed_out(self, time):
        if self.packets[0].protocol != TCP:
            return time - self.packets[-1].time > 60
        if not self.is_closed() and self.flagged("S", True) == self.packets:
            return time - self.packets[0].time > 5
        return time - self.packets[-1].time > (5 if self.is_closed() else 300)

    def is_reused_by(self, packet):
        if "S" not in packet.flags or "A" in packet.flags:
            return False
        if self.is_closed() or packet.src != self.src:
            return True
        syns = self.flagged("S", True)
        return syns[-1].sequence != packet.sequence if syns else not self.flagged("S", False)

    def columns(self):
        first, last = self.packets[0], self.packets[-1]
        row = {"start": first.time, "duration": last.time - first.time, "protocol": first.protocol}
        row |= dict(
            zip(("src_ip", "src_port", "dst_ip", "dst_port"), self.src + self.dst, strict=True)
        )
        for prefix, packets in [
            ("", self.packets),
            ("fwd_", self.side(True)),
            ("bwd_", self.side(False)),
        ]:
            row |= statistics(f"{prefix}payload", [packet.payload for packet in packets])
            row |= statistics(f"{prefix}gap", [b.time - a.time for a, b in pairwise(packets)])
            if prefix:
                row[f"{prefix}packets"] = len(packets)
                row[f"{prefix}bytes"] = sum(len(packet.ip()) for packet in packets)
                row[f"{prefix}payload_bytes"] = sum(packet.payload for packet in packets)
                row[f"{prefix}data_packets"] = sum(packet.payload > 0 for packet in packets)
                for flag in ("fin", "syn", "rst", "psh", "ack", "urg"):
                    row[prefix + flag] = sum(flag[0].upper() in packet.flags for packet in packets)
        return row


def statistics(name, values):
    return {
        f"{name}_min": min(values, default=0),
        f"{name}_max": max(values, default=0),
        f"{name}_mean": fmean(values or [0]),
        f"{name}_std": stdev(values) if len(values) > 1 else 0,
    }


def is_reply(packet):
    if "S" in packet.flags:
        return "A" in packet.flags
    return packet.protocol == TCP and packet.src[1] < 1024 <= packet.dst[1]


def meter(packets):
    """Return the flows of packets that are in time order, as dicts in order of their start."""
    flows, current = [], {}
    for packet in packets:
        key = packet.protocol, frozenset([packet.src, packet.dst])
        flow = current.get(key)
        if flow is None or flow.has_timed_out(packet.time) or flow.is_reused_by(packet):
            flows.append(flow := Flow(packet, is_reply(packet)))
        elif packet.time - flow.packets[0].time > 1800:
            flows.append(flow := Flow(packet, packet.src != flow.src))
        current[key] = flow
        flow.packets.append(packet)
    return [flow.columns() for flow in flows]
