"""Argus records as `ra -n -c ,` prints them, which is also the CTU data sets' .binetflow."""

import polars as pl
from polars import col

from idsctl.flows.origin import Profile
from idsctl.flows.protocols import ICMP
from idsctl.readers.tables.dialect import Dialect
from idsctl.readers.tables.dialects.conversions import ip_bytes, ports, protocol_number, renamed

_ADDRESS = r"^(\d+\.\d+\.\d+\.\d+|.*::.*|([0-9a-fA-F]+:){7}[0-9a-fA-F]+)$"
_is_ip = col("srcaddr").str.contains(_ADDRESS) & ~col("proto").str.contains("(?i)^(r?arp|man)$")
# For ICMP the source port holds the code and the type; for ICMPv6 they are a port each.
_icmp_code = pl.when(col("protocol") == ICMP).then(col("sport") // 256).otherwise("dport")

ARGUS = Dialect(
    "argus",
    Profile.STANDARD,
    "dur proto srcaddr sport dstaddr dport".split(),
    {
        **renamed(start="starttime", src_ip="srcaddr", dst_ip="dstaddr", protocol="protocol"),
        **ports(col("protocol"), col("sport"), col("dport"), col("sport") % 256, _icmp_code),
        **renamed(duration="dur", fwd_packets="srcpkts", bwd_packets="dstpkts"),
        **renamed(fwd_payload_bytes="sappbytes", bwd_payload_bytes="dappbytes"),
        "fwd_bytes": ip_bytes(col("srcbytes"), col("srcpkts")),
        "bwd_bytes": ip_bytes(col("dstbytes"), col("dstpkts")),
        "total_packets": col("totpkts"),
        "total_bytes": ip_bytes(col("totbytes"), col("totpkts")),
    },
    text={"proto", "srcaddr", "dstaddr"},
    times={"starttime"},
    inferred={
        "protocol": protocol_number(col("proto")),
        "dstpkts": col("totpkts") - col("srcpkts"),
        "dstbytes": col("totbytes") - col("srcbytes"),
    },
    skip_conditions={"not IP": ~_is_ip},
    is_sensor_log=True,
)
