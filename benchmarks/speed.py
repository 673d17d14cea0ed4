"""Each command as a whole process, on a small and a large input, beside a peer where it has one.

Needs `nfpcapd` (Debian's nfdump), GNU time, and `pip install polars`.
"""

import contextlib
import gzip
import struct
import tempfile
from pathlib import Path

import numpy as np
from harness import DATA, HERE, KDD, Timing, header, row, run

REPEATS = 3
PACKETS = 5_000_000
TABLE_COPIES = 16
PCAP_HEADER = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 262_144, 1)


def ipv4_records(capture: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the Ethernet IPv4 records of a little-endian pcap, and where each begins."""
    records, at = [], len(PCAP_HEADER)
    while at + 16 <= len(capture):
        record = capture[at : at + 16 + int.from_bytes(capture[at + 8 : at + 12], "little")]
        if record[28:30] == b"\x08\x00" and len(record) >= 50:
            records.append(record)
        at += len(record)
    starts = np.cumsum([0, *map(len, records[:-1])])
    return np.frombuffer(b"".join(records), np.uint8).copy(), starts


def write_large_capture(path: str) -> None:
    """Repeat the real traffic under new addresses, at 10,000 packets a second."""
    files = sorted((DATA / "captures/traffic").glob("*.pcap"))
    alike = [
        each
        for each in map(Path.read_bytes, files)
        if each[:4] + each[20:24] == PCAP_HEADER[:4] + PCAP_HEADER[20:]
    ]
    data, starts = ipv4_records(PCAP_HEADER + b"".join(each[24:] for each in alike))
    with Path(path).open("wb") as file:
        file.write(PCAP_HEADER)
        for copy in range(-(-PACKETS // len(starts))):
            micros = 100 * (copy * len(starts) + np.arange(len(starts)))
            times = np.column_stack([1_700_000_000 + micros // 10**6, micros % 10**6])
            data[starts[:, None] + np.arange(8)] = times.astype("<u4").view(np.uint8)
            data[starts[:, None] + [43, 47]] += 1  # The second octet of both addresses.
            file.write(data)


def best(line: str) -> Timing:
    return min((run(line) for _ in range(REPEATS)), key=lambda timing: timing.seconds)


def compare(job: str, ours: str, peer: str = "", theirs: str = "") -> None:
    timing = best(f"idsctl {ours}")
    other = best(theirs).seconds if peer else None
    against = (f"{peer} {other:.2f} s", f"{other / timing.seconds:.2f}x") if other else ("", "")
    row(job, f"{timing.seconds:.2f} s", f"{timing.megabytes:.0f} MB", *against)


def main() -> None:
    peers = f"python {HERE}/peers.py"
    write_large_capture("large.pcap")
    Path("large.csv").write_bytes(
        gzip.decompress((KDD / "KDDTrain+.txt.gz").read_bytes()) * TABLE_COPIES
    )
    Path("small.csv").write_bytes(
        gzip.decompress((KDD / "KDDTrain+_20Percent.txt.gz").read_bytes())
    )
    sizes = {"small": "25,192 rows", "large": "2.0 M rows"}

    header("Job", "idsctl", "Peak memory", "Peer", "Peer's time over ours")
    small_capture = DATA / "captures/traffic/desktop_web_1.pcap"
    for name, capture in (("4,631 packets", small_capture), ("5 M packets", "large.pcap")):
        nfpcapd = f"nfpcapd -r {capture} -w $(mktemp -dp .)"
        compare(f"`prepare`, {name}", f"prepare {capture} -o c.parquet", "nfpcapd", nfpcapd)
    for size, name in sizes.items():
        polars = f"{peers} convert {size}.csv p.parquet"
        compare(f"`prepare`, {name}", f"prepare {size}.csv", "Polars", polars)

    small = "small.flows.parquet"
    compare("`select`, 25,192 rows", f"select {small}")
    compare("`select`, the paper's settings", f"select {small} --error-weight 0.8 --iterations 300")
    xgboost = f"{peers} train {small} peer.ubj"
    compare("`train` `trees --binary`", f"train {small} --binary", "XGBoost", xgboost)
    compare("`train` `pcnn --binary`", f"train {small} --binary --model pcnn")
    compare("`partition`, 100,000 nodes", "partition --simulate --nodes 100000")

    for size, name in sizes.items():
        detect = f"detect {size}.flows.parquet"
        xgboost = f"{peers} detect {size}.flows.parquet peer.ubj p.parquet"
        compare(f"`detect` `pcnn`, {name}", f"{detect} -m small.pcnn.joblib")
        compare(f"`detect` `trees`, {name}", f"{detect} -m small.trees.joblib", "XGBoost", xgboost)
        compare(f"`vote`, {name}", f"vote {size}.detections.parquet")
        compare(f"`report`, {name}", f"report {size}.verdicts.parquet")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        main()
