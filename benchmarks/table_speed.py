"""From tables and logs to Parquet as a whole process, beside Polars, which only converts them.

Needs GNU time, and 5 GB of disk and of memory.
"""

import contextlib
import gzip
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from support.harness import DATA, PEERS, best, header, row

CIC_2017 = "flows/cic-ids2017-mlcsv/stratified_12k.csv.gz"


class Job(NamedTuple):
    name: str
    sample: str
    header_lines: int
    copies: int
    peers: dict[str, str]


JOBS = [
    Job("CIC-IDS-2017", CIC_2017, 1, 1, {"Polars": "csv"}),
    Job("CIC-IDS-2017", CIC_2017, 1, 100, {"Polars": "csv", "pandas": "csv_by_pandas"}),
    Job("CIC-IDS-2017", CIC_2017, 1, 1000, {"Polars": "csv"}),
    Job("CIC-DDoS2019", "flows/cic-ddos2019/DrDOS_NTP.csv.gz", 1, 160, {"Polars": "csv"}),
    Job("NSL-KDD", "flows/nsl-kdd/KDDTrain+.txt.gz", 0, 16, {"Polars": "csv"}),
    Job("Zeek", "flows/iot-23/34-1_conn.log.labeled.gz", 8, 100, {"Polars": "zeek"}),
    Job("Suricata EVE", "logs/suricata_eve_coap_bacnet_flows.json", 0, 2500, {"Polars": "eve"}),
]


def write(job: Job, path: Path) -> int:
    """Repeat the sample's rows under its header, and return how many there are."""
    content = (DATA / job.sample).read_bytes()
    lines = (gzip.decompress(content) if job.sample.endswith(".gz") else content).splitlines()
    lines = [line + b"\n" for line in lines]
    body = b"".join(lines[job.header_lines :])
    with path.open("wb") as file:
        file.writelines([*lines[: job.header_lines], *[body] * job.copies])
    os.sync()
    return (len(lines) - job.header_lines) * job.copies


def main() -> None:
    header("Input", "Rows", "Size", "idsctl", "Peak memory", "Peer", "Peer's time over ours")
    table = Path("table")
    for job in JOBS:
        rows = write(job, table)
        ours = best(f"idsctl prepare {table} -o flows.parquet")
        peers = {
            name: best(f"{PEERS} {script} {table} peer.parquet").seconds
            for name, script in job.peers.items()
        }
        row(
            job.name,
            f"{rows:,}",
            f"{table.stat().st_size / 1e6:,.0f} MB",
            f"{ours.seconds:.2f} s",
            f"{ours.megabytes:.0f} MB",
            "; ".join(f"{name} {seconds:.2f} s" for name, seconds in peers.items()),
            "; ".join(f"{seconds / ours.seconds:.2f}x" for seconds in peers.values()),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        main()
