"""From capture to Parquet as a whole process, beside nfpcapd and NFStream.

Needs `nfpcapd` (Debian's nfdump), GNU time, `pip install nfstream`, and 9 GB of disk and of memory.
"""

import contextlib
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from support.harness import DATA, PEERS, best, header, row, run
from support.large_captures import write_flood, write_real

MILLION = 1_000_000
WITH_NFSTREAM = "Real traffic, 5 M packets"
CAPTURES = {
    "One real capture, 4,631 packets": partial(
        shutil.copy, DATA / "captures/traffic/desktop_web_1.pcap"
    ),
    WITH_NFSTREAM: partial(write_real, packets=5 * MILLION),
    "The same as pcapng": partial(write_real, packets=5 * MILLION, is_pcapng=True),
    "Real traffic, 20 M packets": partial(write_real, packets=20 * MILLION),
    "UDP flood from 10,000 hosts, 20 M": partial(write_flood, packets=20 * MILLION, sources=10_000),
    "Spoofed SYN flood, 2 M": partial(write_flood, packets=2 * MILLION),
    "Spoofed SYN flood, 8 M": partial(write_flood, packets=8 * MILLION),
}


def main() -> None:
    header("Capture", "idsctl", "Peak memory", "Peer", "Peer's time over ours")
    for name, write in CAPTURES.items():
        write("capture")
        os.sync()
        run("cat capture > /dev/null")
        ours = best("idsctl prepare capture -o flows.parquet")
        peers = {"nfpcapd": best("nfpcapd -r capture -w $(mktemp -dp .)")}
        if name == WITH_NFSTREAM:
            peers["NFStream"] = best(f"{PEERS} meter capture flows.csv")
        row(
            name,
            f"{ours.seconds:.2f} s",
            f"{ours.megabytes:.0f} MB",
            "; ".join(f"{peer} {timing.seconds:.2f} s" for peer, timing in peers.items()),
            "; ".join(f"{timing.seconds / ours.seconds:.1f}x" for timing in peers.values()),
        )
        Path("capture").unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        main()
