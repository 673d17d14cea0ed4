"""Real tables as prepared flows: split for training and testing, and repeated to any size."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars import selectors

from support.harness import run
from support.public_tables import Sample

UNSW, CIC = "unsw-nb15/*training-set*", "cic-ids2017-improved/*.gz"
TRAINING_ROWS = 20_000


def split(pattern: str) -> None:
    """Write `train` and `test`, with rows drawn at random."""
    sample = Sample.read(pattern)
    order = np.random.default_rng(0).permutation(len(sample.lines))
    for name, rows in zip(("train", "test"), np.split(order, [TRAINING_ROWS]), strict=True):
        run(f"idsctl prepare {sample.write(f'{name}.csv', rows)} -o {name}")


def repeat(source: str, rows: int, target: str, noise: float = 0) -> None:
    """With `noise`, each copy's measures are off by about that share, so no two rows are alike."""
    file, random = pq.ParquetFile(source), np.random.default_rng(0)
    real = pl.read_parquet(source)
    measures = real.select(selectors.float()).columns if noise else []
    with pq.ParquetWriter(target, file.schema_arrow, compression="lz4") as writer:
        for first in range(0, rows, len(real)):
            own = real.with_columns(
                *(real[name] * pl.Series(random.normal(1, noise, len(real))) for name in measures),
                flow_id=random.integers(1 << 62, size=len(real)),
            )
            writer.write_table(pa.table(own.head(rows - first)).cast(file.schema_arrow))


def accuracy(detections: str) -> tuple[float, int]:
    """And the errors."""
    said = pl.read_parquet(detections)
    is_right = said["attack"] == (said["label"] != "benign")
    return is_right.mean(), (~is_right).sum()
