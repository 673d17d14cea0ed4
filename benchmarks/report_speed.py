"""Each report format on large verdicts."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars import col
from support.harness import DATA, best, header, row, run, run_parts

FORMATS = ("text", "html", "json", "csv", "eve", "nft", "ovs")


def repeat(flows: int, is_spoofed: bool) -> None:
    """Write `large`, in which each copy of the real verdicts has a later day."""
    real, schema = pl.read_parquet("verdicts"), pq.read_schema("verdicts")
    random = np.random.default_rng(0)
    with pq.ParquetWriter("large", schema, compression="lz4") as writer:
        for copy, first in enumerate(range(0, flows, len(real))):
            own = real.with_columns(
                col("start") + pl.duration(days=copy),
                flow_id=random.integers(1 << 62, size=len(real)),
            )
            if is_spoofed:
                octets = (pl.Series(random.integers(1, 224, len(real))) for _ in range(4))
                source = pl.concat_str(octets, separator=".")
                own = own.with_columns(src_ip=pl.when("attack").then(source).otherwise("src_ip"))
            writer.write_table(pa.table(own.head(flows - first)).cast(schema))


def formats() -> None:
    run(f"idsctl train {DATA}/flows/iot-23 -o model")
    run(f"idsctl detect {DATA}/flows/iot-23 -m model -o - | idsctl vote - -o verdicts")
    header("Verdicts", *(f"`{name}`" for name in FORMATS), "The page")
    for flows, is_spoofed in ((10_000, False), (10**6, False), (10**7, False), (10**7, True)):
        repeat(flows, is_spoofed)
        repeats = 1 if flows > 10**6 else 3
        timings = (best(f"idsctl report large -o out.{name}", repeats) for name in FORMATS)
        cells = [f"{each.seconds:.1f} s, {each.megabytes:,.0f} MB" for each in timings]
        page = f"{Path('out.html').stat().st_size / 1e6:.1f} MB"
        row(f"{flows:,}{', spoofed' * is_spoofed}", *cells, page)


PARTS = {"reports": formats}

if __name__ == "__main__":
    run_parts(PARTS)
