"""Zeek's conn.log, which is also the layout of IoT-23."""

import polars as pl
from polars import col

from idsctl.flows.origin import Profile
from idsctl.flows.protocols import ICMP, ICMPV6
from idsctl.readers.tables.dialect import Dialect
from idsctl.readers.tables.dialects.conversions import (
    control_flags,
    flag_byte,
    protocol_number,
    renamed,
)

_REQUIRED_COLUMNS = """
    conn_state proto duration orig_bytes resp_bytes orig_pkts resp_pkts orig_ip_bytes resp_ip_bytes
""".split()
_UNKNOWN_PROTOCOL = 65_535


def _side(ours: str, theirs: str, letters: str) -> dict[str, pl.Expr]:
    """Zeek counts payload by sequence numbers, which a crafted packet can make any size."""
    size, payload = col(f"{theirs}_ip_bytes"), col(f"{theirs}_bytes").fill_null(0)
    return {
        f"{ours}_packets": col(f"{theirs}_pkts"),
        f"{ours}_bytes": size,
        f"{ours}_payload_bytes": payload.clip(0, size),
        f"{ours}_control_flags": control_flags(col("protocol"), flag_byte(col("history"), letters)),
    }


_named = protocol_number(col("proto"))
_is_icmpv6 = (_named == ICMP) & col("id_orig_h").str.contains(":")

ZEEK = Dialect(
    "zeek",
    Profile.STANDARD,
    _REQUIRED_COLUMNS,
    {
        **renamed(start="ts", src_ip="id_orig_h", src_port="id_orig_p"),
        **renamed(dst_ip="id_resp_h", dst_port="id_resp_p", protocol="protocol"),
        "duration": col("duration").fill_null(0),
        **_side("fwd", "orig", "FSR"),
        **_side("bwd", "resp", "fhr"),
    },
    text={"id_orig_h", "id_resp_h", "proto", "history", "conn_state"},
    times={"ts"},
    inferred={
        "ip_proto": pl.lit(None, pl.Float64),
        "named_proto": pl.when(_is_icmpv6).then(ICMPV6).otherwise(_named),
        "protocol": pl.coalesce(col("ip_proto").replace(_UNKNOWN_PROTOCOL, None), "named_proto"),
    },
    skip_conditions={"not a connection record": col("conn_state").is_null()},
    zone="UTC",
    json_fields=(*_REQUIRED_COLUMNS, "history", "ip_proto"),
    is_sensor_log=True,
)
