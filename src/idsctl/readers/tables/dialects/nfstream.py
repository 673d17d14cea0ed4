"""NFStream's CSV, with or without its statistics."""

from dataclasses import replace

import polars as pl
from polars import col

from idsctl.flows.columns import TCP_FLAGS
from idsctl.flows.origin import Profile
from idsctl.flows.protocols import TCP
from idsctl.readers.tables.dialect import Dialect
from idsctl.readers.tables.dialects.conversions import ip_bytes, unchanged

_SIDES = {"fwd": "src2dst", "bwd": "dst2src"}
_STATISTICS = {"min": "min", "max": "max", "mean": "mean", "std": "stddev"}


def _gaps(ours: str, theirs: str) -> dict[str, pl.Expr]:
    return {f"{ours}_{a}": col(f"{theirs}_{b}_piat_ms") / 1e3 for a, b in _STATISTICS.items()}


def _side(ours: str, theirs: str) -> dict[str, pl.Expr]:
    return {
        f"{ours}_packets": col(f"{theirs}_packets"),
        f"{ours}_duration": col(f"{theirs}_duration_ms") / 1e3,
        **_gaps(f"{ours}_gap", theirs),
        **{f"{ours}_{flag}": col(f"{theirs}_{flag}_packets") for flag in TCP_FLAGS},
    }


_ANY_ACCOUNTING = Dialect(
    "nfstream",
    Profile.STANDARD,
    "bidirectional_duration_ms src2dst_packets dst2src_packets src2dst_bytes dst2src_bytes".split(),
    {
        **unchanged("src_ip", "src_port", "dst_ip", "dst_port", "protocol"),
        "start": col("bidirectional_first_seen_ms"),
        "duration": col("bidirectional_duration_ms") / 1e3,
        **_gaps("gap", "bidirectional"),
        **_side("fwd", "src2dst"),
        **_side("bwd", "dst2src"),
    },
    text={"src_ip", "dst_ip"},
    times={"bidirectional_first_seen_ms"},
    zone="UTC",
    note="its sizes are not those of Ethernet frames (accounting_mode 0), so they were left out",
    is_sensor_log=True,
)

_smallest_frame = pl.when(col("protocol") == TCP).then(54).otherwise(34)
_FRAMES = replace(
    _ANY_ACCOUNTING,
    columns={
        **_ANY_ACCOUNTING.columns,
        **{
            f"{ours}_bytes": ip_bytes(col(f"{theirs}_bytes"), col(f"{theirs}_packets"))
            for ours, theirs in _SIDES.items()
        },
    },
    discriminators=[(col("src2dst_bytes") >= _smallest_frame * col("src2dst_packets")).all()],
    note=None,
)

NFSTREAMS = (_FRAMES, _ANY_ACCOUNTING)
