"""Who attacked whom in each flow, and on which port."""

import polars as pl
import pyarrow as pa
from polars import col

from idsctl._internal.arrays import integer_column
from idsctl.flows.columns import has_addresses
from idsctl.flows.origin import Profile
from idsctl.flows.protocols import (
    FIRST_EPHEMERAL_PORT,
    FIRST_UNPRIVILEGED_PORT,
    ICMP,
    ICMPV6,
    TCP,
    WITH_PORTS,
)
from idsctl.flows.server_side import is_from_server
from idsctl.flows.time import LAST_DATE, time_spans

_COUNTS = ("fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes")
HAS_PORTS, IS_ICMP = (col("protocol").is_in(some) for some in (WITH_PORTS, [ICMP, ICMPV6]))


def identities(flows: pa.RecordBatch, profile: Profile | None) -> pl.DataFrame:
    """Return the identity columns, of one type whatever the source, and null where it lacks them or
    they cannot be right. `start` and `end` are in microseconds."""
    is_known, unknown = has_addresses(flows.schema), pa.nulls(len(flows))
    starts, ends = time_spans(flows)
    numbers = ("protocol", "src_port", "dst_port", *_COUNTS)
    frame = pl.DataFrame(
        {name: integer_column(flows, name) for name in numbers}
        | {end: flows[end] if is_known else unknown for end in ("src_ip", "dst_ip")}
        | {"start": starts, "end": ends}
    )

    def within(least: int, end: int, *names: str) -> pl.Expr:
        return pl.when(col(names).is_between(least, end - 1)).then(col(names))

    # The legacy profile writes 0 for any protocol but TCP and UDP, and some logs 0 for any ICMP.
    has_no_type = IS_ICMP & ((col("src_port") | col("dst_port") == 0) | (col("src_port") > 255))
    return frame.with_columns(
        col("src_ip", "dst_ip").cast(pl.String),
        within(int(profile == Profile.CIC_LEGACY), 1 << 8, "protocol"),
        pl.when(~has_no_type).then(within(0, 1 << 16, "src_port", "dst_port")),
        within(0, 1 << 53, *_COUNTS),
        within(1, LAST_DATE, "start"),
        end=pl.when(col("start").is_between(1, LAST_DATE - 1)).then(col("end").clip(0, LAST_DATE)),
    )


def with_roles(flows: pa.RecordBatch, profile: Profile | None) -> pl.DataFrame:
    """Return the identities with `attacker`, `victim` and `port`: the victim's, or ICMP's type.

    Unless the meter knows who began a connection, the side with a server's port did not. UDP is
    left as it is, since a reflected flood truly comes from a server's port.
    """
    from_server = is_from_server(col("src_port").fill_null(0), col("dst_port").fill_null(0))
    is_reversed = col("protocol").eq_missing(TCP) & from_server & (profile != Profile.STANDARD)

    def either(usual: str, other: str) -> pl.Expr:
        return pl.when(is_reversed).then(other).otherwise(usual)

    return identities(flows, profile).with_columns(
        attacker=either("src_ip", "dst_ip"),
        victim=either("dst_ip", "src_ip"),
        port=pl.when(HAS_PORTS).then(either("dst_port", "src_port")).when(IS_ICMP).then("src_port"),
    )


def port_class(port: str) -> pl.Expr:
    """Classify a port: 0 for a server's, 2 for a client's, and 1 for one that may be either."""
    return pl.sum_horizontal(
        col(port) >= FIRST_UNPRIVILEGED_PORT, col(port) >= FIRST_EPHEMERAL_PORT
    )
