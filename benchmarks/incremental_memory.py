"""Peak memory of `detect --state` through a spoofed flood, run after run.

Name floods to measure only those. Needs GNU time. The captures go to files, and are never sent.
"""

import contextlib
import json
import struct
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from support.harness import DATA, header, row, run
from support.large_captures import contain

TCP, UDP, SYN, ACK = 6, 17, 0x02, 0x10
MILLION, BLOCK = 1_000_000, 100_000
DETECT = "idsctl detect captures -m ../model --state state -o found --json"


@dataclass(frozen=True)
class Flood:
    """Every packet is a flow, to one victim."""

    packets: int
    seconds: int = 300
    protocol: int = TCP
    flags: int = SYN
    idle: int = 1
    """Connections to the victim that fall silent as the flood begins."""
    sources: int = 10 * MILLION
    """With few, the windows of host context hold the most flows, and so does the history."""


FLOODS = {
    "syn": ("2 M SYNs in 5 minutes", Flood(2 * MILLION)),
    "syn4": ("4 M SYNs in 5 minutes", Flood(4 * MILLION)),
    "burst": ("2 M SYNs in 20 seconds", Flood(2 * MILLION, seconds=20)),
    "idle": ("2 M SYNs, 300,000 idle connections", Flood(2 * MILLION, idle=300_000)),
    "udp": ("4 M UDP packets in 5 minutes", Flood(4 * MILLION, protocol=UDP)),
    "few": ("The same from 1,000 hosts", Flood(4 * MILLION, protocol=UDP, sources=1000)),
    "ack": ("2 M ACKs in 5 minutes", Flood(2 * MILLION, flags=ACK)),
}
AFTERMATH = Flood(1000, idle=0)


def write(path: Path, flood: Flood, second: int) -> int:
    """Return how many flows the capture holds."""
    idle = Flood(flood.idle, seconds=0, flags=ACK)
    with path.open("wb") as file:
        file.write(contain([b""], is_pcapng=False).header)
        for port, part in enumerate([idle, flood], start=40_000 + second):
            ip = struct.pack("!BxH4xBB6x4B", 0x45, 40, 64, part.protocol, 192, 0, 2, 1)
            transport = struct.pack("!HHH6xBBH", port, 80, 20, 5 << 4, part.flags, 1024)
            frame = (bytes(12) + b"\x08\x00" + ip + transport).ljust(60, b"\0")
            for first in range(0, part.packets, BLOCK):
                numbers = np.arange(first, min(first + BLOCK, part.packets))
                records = contain([frame] * len(numbers), is_pcapng=False)
                records.stamp(second * MILLION + numbers * part.seconds * MILLION // part.packets)
                rounds, hosts = np.divmod(numbers, part.sources)
                # An odd multiplier scatters the sources, and repeats none.
                records.put(26, ((hosts + port * part.sources) * 2_654_435_761).astype(">u4"))
                records.put(34, (port + rounds).astype(">u2"))
                file.write(records.data)
    return flood.packets + flood.idle


def measure(name: str, flood: Flood) -> None:
    Path("captures").mkdir()
    runs = {
        "Flood": (flood, ""),
        "It goes on": (flood, ""),
        "Nothing new": (None, ""),
        "It goes on again": (flood, ""),
        "It is over": (AFTERMATH, ""),
        "`--flush`": (None, "--flush"),
    }
    second = written = 0
    for number, (step, (traffic, option)) in enumerate(runs.items()):
        if traffic:
            written += write(Path(f"captures/{number}.pcap"), traffic, second)
            second += traffic.seconds
        timing = run(f"{DETECT} {option} > summary")
        summary = json.loads(Path("summary").read_text())
        counts = (f"{summary[key]:,}" for key in ("flows", "pending"))
        sizes = (f"{each:,.0f} MB" for each in (timing.megabytes, _megabytes("state")))
        row(name, step, *counts, *sizes, f"{timing.seconds:.1f} s")
    scored = pq.read_table("found", columns=["flow_id"])["flow_id"]
    assert len(scored) == len(scored.unique()) == written


def _megabytes(path: str) -> float:
    return Path(path).stat().st_size / (1 << 20)


def main() -> None:
    run(f"idsctl train {DATA}/flows/iot-23 -o model")
    header("Flood", "Run", "Scored", "Pending", "Peak memory", "State", "Time")
    for key in sys.argv[1:] or FLOODS:
        with tempfile.TemporaryDirectory(dir=".") as directory, contextlib.chdir(directory):
            measure(*FLOODS[key])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        main()
