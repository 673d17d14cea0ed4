"""Gathering from verdicts who did what to whom, and how often the same was acquitted."""

import polars as pl
import pyarrow as pa
from polars import col

from idsctl.detection import endpoints
from idsctl.detection.voting import VERDICT
from idsctl.flows.columns import has_addresses
from idsctl.flows.labels import ANOMALY
from idsctl.flows.origin import Profile
from idsctl.flows.protocols import (
    FIRST_EPHEMERAL_PORT,
    FIRST_UNPRIVILEGED_PORT,
    ICMP,
    ICMPV6,
    TCP,
    WITH_PORTS,
)

PAIR = ["attacker", "victim"]
SERVICE = [*PAIR, "protocol", "port"]
_NUMBERS = "src_port dst_port protocol fwd_packets bwd_packets bwd_bytes".split()
_FLOOD_NAMES = r"(?i)flood|dos([^a-z]|$)|denial|^syn$"
_BARE_SEGMENT = {"IPv4": 64, "IPv6": 84}
"""The most bytes that a SYN or its answer takes."""


class Evidence:
    def __init__(self) -> None:
        self._convicted: list[pl.DataFrame] = []
        self._acquitted: list[pl.DataFrame] = []
        self._first_flows: set[int] = set()
        # With no verdicts at all, there must still be columns.
        self._add(pa.RecordBatch.from_pylist([], VERDICT), None)

    def add(self, verdicts: pa.RecordBatch, profile: Profile | None) -> None:
        """Verdicts that are given twice count once."""
        if (first := verdicts["flow_id"][0].as_py()) not in self._first_flows:
            self._first_flows.add(first)
            self._add(verdicts, profile)

    def convicted(self) -> pl.DataFrame:
        """A row for each flow."""
        return pl.concat(self._convicted)

    def acquitted(self, victims: pl.DataFrame) -> pl.DataFrame:
        """The votes on acquitted flows to those hosts, by source, service and minute."""
        return pl.concat(self._acquitted).join(victims.select("target").unique(), "target", "semi")

    def _add(self, verdicts: pa.RecordBatch, profile: Profile | None) -> None:
        flows = _as_attacks(_frame(verdicts), is_directed=profile == Profile.STANDARD)
        if profile == Profile.CIC_LEGACY:  # It writes 0 for any protocol but TCP and UDP.
            flows = flows.with_columns(col("protocol").replace(0, None))
        self._convicted.append(flows.filter("attack"))
        others = flows.filter(~col("attack") & col("decided"))
        keys = "origin", "target", "protocol", "port", "minute"
        self._acquitted.append(others.group_by(keys).agg(acquitting=pl.sum("votes")))


def _frame(verdicts: pa.RecordBatch) -> pl.DataFrame:
    """The columns that matter, of one type whatever the source, and null where it lacks them."""
    starts, ends = endpoints.spans(verdicts)
    numbers = pl.DataFrame({name: endpoints.numbers_in(verdicts, name) for name in _NUMBERS})
    is_known, unknown = has_addresses(verdicts.schema), pa.nulls(len(verdicts))
    return numbers.select(pl.when(pl.all() >= 0).then(pl.all())).with_columns(
        *(pl.Series(name, verdicts[name]) for name in ("votes", "attack", "decided", "predicted")),
        *(
            pl.Series(end, verdicts[end] if is_known else unknown).cast(pl.String)
            for end in ("src_ip", "dst_ip")
        ),
        start=starts / 1e6,
        end=ends / 1e6,
    )


def _as_attacks(flows: pl.DataFrame, is_directed: bool) -> pl.DataFrame:
    """Unless the meter knows who began a connection, the side with a server's port did not.

    UDP is left as it is, since a reflected flood truly comes from a server's port.
    """
    is_tcp = col("protocol").eq_missing(TCP)
    is_from_server = _tier("src_port") < _tier("dst_port")
    is_to_server = _tier("dst_port") < _tier("src_port").clip(1)
    is_reversed = is_tcp & is_from_server & (not is_directed)

    def either(usual: str, other: str) -> pl.Expr:
        return pl.when(is_reversed).then(other).otherwise(usual)

    has_ports, is_icmp = (col("protocol").is_in(some) for some in (WITH_PORTS, [ICMP, ICMPV6]))
    port = pl.when(has_ports).then(either("dst_port", "src_port")).when(is_icmp).then("src_port")
    return flows.select(
        "votes",
        "attack",
        "decided",
        "start",
        "end",
        attacker=either("src_ip", "dst_ip"),
        victim=either("dst_ip", "src_ip"),
        # Numbers for the two, which are lighter to keep for every acquitted flow.
        origin=either("src_ip", "dst_ip").hash(),
        target=either("dst_ip", "src_ip").hash(),
        minute=col("start") // 60,
        protocol=pl.when(col("protocol") < 256).then("protocol"),
        port=pl.when(port < pl.when(is_icmp).then(1 << 8).otherwise(1 << 16)).then(port),
        needs_port=(has_ports | is_icmp).fill_null(True),
        source_port=pl.when(has_ports & (col("src_port") < 1 << 16)).then("src_port"),
        packets=col("fwd_packets").fill_null(1).clip(1),  # Zeek counts none with a bad checksum.
        may_be_answer=is_from_server | (not is_directed),
        is_probe=~is_from_server if is_directed else is_to_server | ~has_ports,
        is_proven=is_tcp & _shows_handshake().fill_null(False),
        is_anomaly=col("predicted") == ANOMALY,
        is_called_flood=col("predicted").str.contains(_FLOOD_NAMES),
    )


def _tier(port: str) -> pl.Expr:
    return pl.sum_horizontal(
        col(port) >= FIRST_UNPRIVILEGED_PORT, col(port) >= FIRST_EPHEMERAL_PORT
    )


def _shows_handshake() -> pl.Expr:
    """Whether the victim sent data, as it does only after one. Without bytes, packets must do."""
    is_ipv6 = col("src_ip").str.contains(":", literal=True)
    bare = pl.when(is_ipv6).then(_BARE_SEGMENT["IPv6"]).otherwise(_BARE_SEGMENT["IPv4"])
    has_data = (col("bwd_bytes") > bare * col("bwd_packets")).fill_null(True)
    return (col("fwd_packets") >= 3) & (col("bwd_packets") >= 2) & has_data
