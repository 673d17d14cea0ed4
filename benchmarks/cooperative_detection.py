"""Partitioning, votes among sensors, and what each way of training a committee gives.

    python benchmarks/cooperative_detection.py [partition] [vote] [training]

Needs GNU time, and room in TMPDIR for 100 M detections.
"""

import contextlib
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars import col
from support.harness import DATA, KDD, best, header, row, run

CLOCK_ERRORS = {"a": 0, "b": 1200, "c": -700}
"""Milliseconds."""
MISSED, REVERSED, LONGEST_PIECE = 0.05, 0.1, 60


def timed(job: str, line: str, repeats: int = 3) -> None:
    timing = best(f"idsctl {line}", repeats)
    row(job, f"{timing.seconds:.2f} s", f"{timing.megabytes:,.0f} MB")


def partition() -> None:
    header("`partition`", "Time", "Peak memory")
    for nodes in (100_000, 1_000_000):
        timed(f"Simulated, {nodes:,} nodes", f"partition --simulate --nodes {nodes}")
        field = pd.read_parquet("subnets.parquet")[["address", "x", "y", "range", "energy"]]
        field.assign(controller=field.index < 10).round(2).to_csv("site.csv", index=False)
        timed(f"Inventory, {nodes:,} nodes", "partition site.csv")
    timed("400 nodes moving for an hour", "partition --simulate --duration 3600")


def views(detections: pl.DataFrame, sensor: str, copies: int) -> Iterator[pl.DataFrame]:
    """Each copy has other client ports and a later day. Sensor c cuts long flows in two."""
    random = np.random.default_rng(ord(sensor))
    ends = {"src_ip": "dst_ip", "src_port": "dst_port", "fwd_packets": "bwd_packets"}
    ends |= {other: one for one, other in ends.items()}
    for copy in range(copies):
        draws = pl.Series(random.random(len(detections)))
        own = detections.with_columns(
            col("start") + pl.duration(days=copy, milliseconds=CLOCK_ERRORS[sensor]),
            (col("src_port") + copy) % 65536,
            controller=pl.lit(sensor),
        ).with_columns(
            pl.when(draws > 1 - REVERSED).then(other).otherwise(one).alias(one)
            for one, other in ends.items()
        )
        own = own.filter(draws > MISSED)
        if sensor == "c":
            is_long = col("duration") > LONGEST_PIECE
            later = own.filter(is_long).with_columns(
                col("start") + pl.duration(seconds=LONGEST_PIECE), col("duration") - LONGEST_PIECE
            )
            own = pl.concat([own.with_columns(col("duration").clip(0, LONGEST_PIECE)), later])
        yield own.with_columns(flow_id=random.integers(1 << 62, size=len(own)))


def vote() -> None:
    run(f"idsctl train {DATA}/flows/iot-23 -o model")
    header("Three sensors", "Time", "Peak memory")
    for millions in (1, 10, 100):
        for sensor in CLOCK_ERRORS:
            run(f"idsctl detect {DATA}/flows/iot-23 -m model --controller {sensor} -o real")
            real, schema = pl.read_parquet("real"), pq.read_schema("real")
            copies = int(np.ceil(millions * 1e6 / (3 * len(real) * (1 - MISSED))))
            with pq.ParquetWriter(sensor, schema, compression="lz4") as writer:
                for view in views(real, sensor, copies):
                    writer.write_table(pa.table(view).cast(schema))
        votes = sum(pq.read_metadata(sensor).num_rows for sensor in CLOCK_ERRORS)
        repeats = 1 if millions > 10 else 3
        timed(f"`vote`, {votes / 1e6:.1f} M votes", "vote a b c -o verdicts", repeats)


def training() -> None:
    cic = f"{DATA}/flows/cic-ids2017-improved"
    Path("plan.csv").write_text(
        "cidr,controller\ndefault,edge\n192.168.10.0/24,office\n192.168.10.48/28,servers\n"
    )
    sites = {
        "NSL-KDD 20%": (f"{KDD}/KDDTrain+_20Percent.txt.gz", "--simulate"),
        "CIC-IDS-2017 corrected": (cic, "plan.csv"),
    }
    kinds = [("trees", "all"), ("trees", "own")]
    kinds += [("ocae", each) for each in ("all", "own", "federated")]
    header("Errors, binary, 3-fold", "Model", "`--training`", "Each alone", "Vote", "Pooled")
    for name, (flows, site) in sites.items():
        run(f"idsctl partition {site}")
        for model, way in kinds:
            options = f"--model {model} --training {way} --partition subnets.parquet --folds 3"
            run(f"idsctl train {flows} --binary {options} -o model --json > summary.json")
            result = json.loads(Path("summary.json").read_text())["cross_validation"]
            alone = ", ".join(f"{each['errors']:,}" for each in result["controllers"].values())
            together = (f"{result[each]['errors']:,}" for each in ("metrics", "pooled"))
            row(name, f"`{model}`", way, alone, *together)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for part in sys.argv[1:] or ["partition", "vote", "training"]:
            globals()[part]()
