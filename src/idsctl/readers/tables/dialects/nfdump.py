"""`nfdump -o csv`, in the layout before version 1.7.5 and the one since."""

import polars as pl
from polars import col

from idsctl.flows.origin import Profile
from idsctl.readers.tables.dialect import Dialect
from idsctl.readers.tables.dialects.conversions import (
    control_flags,
    flag_byte,
    ports,
    protocol_number,
    renamed,
)

_NEWER_NAMES = {
    "firstseen": "ts",
    "duration": "td",
    "proto": "pr",
    "srcaddr": "sa",
    "srcport": "sp",
    "dstaddr": "da",
    "dstport": "dp",
    "packets": "ipkt",
    "bytes": "ibyt",
    "flags": "flg",
}
_SUMMARY = r'"?(Summary|No match\w* flows|flows\W+bytes\W.*)"?|(\W*\d+\W+){5}"?\d+"?'

# For ICMP the destination port is 256 times the type plus the code, or else written type.code.
_port = col("dp")
_icmp_type = pl.when(_port < 256).then(_port.floor()).otherwise(_port // 256)
_icmp_code = pl.when(_port < 256).then((_port % 1 * 10).round()).otherwise(_port % 256)

NFDUMP = Dialect(
    "nfdump",
    Profile.STANDARD,
    "ts td pr sa sp da dp ipkt ibyt".split(),
    {
        **renamed(start="ts", src_ip="sa", dst_ip="da", protocol="protocol", duration="td"),
        **ports(col("protocol"), col("sp"), col("dp"), _icmp_type, _icmp_code),
        **renamed(fwd_packets="ipkt", bwd_packets="opkt", fwd_bytes="ibyt", bwd_bytes="obyt"),
        "fwd_control_flags": control_flags(col("protocol"), flag_byte(col("flg"))),
        "exporter": col("ra"),
    },
    text={"sa", "da", "pr", "flg", "ra"},
    times={"ts"},
    aliases=_NEWER_NAMES,
    inferred={
        "protocol": protocol_number(col("pr")),
        "opkt": pl.lit(0),
        "obyt": pl.lit(0),
        "ra": pl.lit(""),
    },
    is_one_way=True,
    comment_pattern=_SUMMARY,
    is_sensor_log=True,
)
