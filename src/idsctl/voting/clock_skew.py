"""Noticing a sensor whose clock is too far off for its flows to be joined."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa
from polars import col

from idsctl._internal.arrays import Array
from idsctl.diagnostics.warnings import ResultWarning, WarningType
from idsctl.flows.time import MICROSECONDS
from idsctl.voting.flow_matching import Observations

_MIN_FLOWS = 5


def skew_warnings(observed: Observations, keys: Array, voters: pa.Array) -> Iterator[ResultWarning]:
    """Yield a warning for each pair of voters whose clocks are too far apart.

    Endpoints that two voters each saw once are surely one flow, however far apart in time.
    """
    flows = pl.DataFrame(
        {"key": keys, "voter": voters, "chain": observed.chain, "start": observed.start}
    )
    once = flows.unique(["key", "voter"], keep="none").sort("key", "voter")
    pairs = once.with_columns(
        other=col("voter").shift(),
        is_same=col("key") == col("key").shift(),
        is_apart=col("chain") != col("chain").shift(),
        ahead=col("start").diff() / MICROSECONDS,
    ).filter("is_same")
    is_mostly_apart = col("is_apart").sum() >= pl.max_horizontal(_MIN_FLOWS, pl.len() / 2)
    found = pairs.group_by("voter", "other").agg(col("ahead").median(), is_off=is_mostly_apart)
    for voter, other, ahead, _ in found.filter("is_off").sort("voter", "other").rows():
        error = f"{abs(ahead):,.1f} s {'ahead of' if ahead > 0 else 'behind'}"
        yield ResultWarning(
            WarningType.CLOCK_SKEW,
            f"the clock of {voter} seems {error} that of {other}, "
            "so their flows were not joined; set it right, or raise --skew",
        )
