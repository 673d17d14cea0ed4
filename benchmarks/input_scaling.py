"""Time and memory at ten times the input."""

import os
from pathlib import Path

from pipeline_speed import TRAIN
from support.harness import best, header, row, run, run_parts
from support.large_captures import write_real
from support.prepared_flows import UNSW, split

ROWS, PACKETS = 1_000_000, 2_000_000
JOBS = {
    "`prepare`, from 2 M packets": "prepare capture -o out",
    "`detect`, from 2 M packets": "detect capture -m model -o out",
    "`prepare`, from 1 M rows of CSV": "prepare table -o flows",
    "`detect`, from 1 M flows": "detect flows -m of_table -o detections",
    "`vote`, from 1 M": "vote detections -o verdicts",
    "`report`, from 1 M": "report verdicts -o out.html",
}


def tenfold() -> None:
    split(UNSW)
    run(f"{TRAIN}; idsctl train train --binary -o of_table")
    names, *lines = Path("test.csv").read_bytes().splitlines(keepends=True)
    timings = []
    for times in (1, 10):
        write_real("capture", times * PACKETS)
        with Path("table").open("wb") as table:
            table.writelines([names, *[b"".join(lines)] * (times * (ROWS // len(lines)))])
        os.sync()
        timings.append([best(f"idsctl {line}", 2) for line in JOBS.values()])
    header("Job", "Once", "Ten times", "Time", "Memory")
    for name, once, tenfold in zip(JOBS, *timings, strict=True):
        costs = (f"{each.seconds:.1f} s, {each.megabytes:,.0f} MB" for each in (once, tenfold))
        growths = tenfold.seconds / once.seconds, tenfold.megabytes / once.megabytes
        row(name, *costs, *(f"{each:.1f}x" for each in growths))


PARTS = {"growth": tenfold}

if __name__ == "__main__":
    run_parts(PARTS)
