"""Gathering from verdicts who did what to whom, and how often the same was acquitted."""

import polars as pl
import pyarrow as pa
from polars import col

from idsctl.detection.roles import HAS_PORTS, IS_ICMP, tier, with_roles
from idsctl.detection.voting import VERDICT
from idsctl.flows.labels import ANOMALY
from idsctl.flows.origin import Profile
from idsctl.flows.protocols import TCP
from idsctl.flows.timing import MICROSECONDS

PAIR = ["attacker", "victim"]
SERVICE = [*PAIR, "protocol", "port"]
_FLOOD_NAMES = r"(?i)flood|dos([^a-z]|$)|denial|^syn$"
_BARE_SEGMENT = {"IPv4": 64, "IPv6": 84}
"""The most bytes that a SYN or its answer takes."""


class Evidence:
    def __init__(self) -> None:
        self._convicted: list[pl.DataFrame] = []
        self._acquitted: list[pl.DataFrame] = []
        # With no verdicts at all, there must still be columns.
        self.add(pa.RecordBatch.from_pylist([], VERDICT), None)

    def add(self, verdicts: pa.RecordBatch, profile: Profile | None) -> None:
        flows = _as_attacks(verdicts, profile)
        self._convicted.append(flows.filter("attack"))
        others = flows.filter(~col("attack") & col("decided"))
        keys = "origin", "target", "protocol", "port", "minute"
        self._acquitted.append(others.group_by(keys).agg(acquitting=pl.sum("votes")))

    def convicted(self) -> pl.DataFrame:
        """A row for each flow."""
        return pl.concat(self._convicted)

    def acquitted(self, victims: pl.DataFrame) -> pl.DataFrame:
        """The votes on acquitted flows to those hosts, by source, service and minute."""
        return pl.concat(self._acquitted).join(victims.select("target").unique(), "target", "semi")


def _as_attacks(verdicts: pa.RecordBatch, profile: Profile | None) -> pl.DataFrame:
    is_directed = profile == Profile.STANDARD
    is_from_server = tier("src_port") < tier("dst_port")
    is_to_server = tier("dst_port") < tier("src_port").clip(1)
    seconds = col("start", "end").fill_null(0) / MICROSECONDS
    predicted = pl.Series(verdicts["predicted"])
    return (
        with_roles(verdicts, profile)
        .with_columns(seconds)
        .select(
            *(pl.Series(name, verdicts[name]) for name in ("votes", "attack", "decided")),
            *SERVICE,
            "start",
            "end",
            # Numbers for the two, which are lighter to keep for every acquitted flow.
            origin=col("attacker").hash(),
            target=col("victim").hash(),
            minute=col("start") // 60,
            needs_port=(HAS_PORTS | IS_ICMP).fill_null(True),
            source_port=pl.when(HAS_PORTS).then("src_port"),
            packets=col("fwd_packets")
            .fill_null(1)
            .clip(1),  # Zeek counts none with a bad checksum.
            may_be_answer=is_from_server | (not is_directed),
            is_probe=~is_from_server if is_directed else is_to_server | ~HAS_PORTS,
            is_proven=col("protocol").eq_missing(TCP) & _shows_handshake().fill_null(False),
            is_anomaly=predicted == ANOMALY,
            is_called_flood=predicted.str.contains(_FLOOD_NAMES),
        )
    )


def _shows_handshake() -> pl.Expr:
    """Whether the victim sent data, as it does only after one. Without bytes, packets must do."""
    is_ipv6 = col("src_ip").str.contains(":", literal=True)
    bare = pl.when(is_ipv6).then(_BARE_SEGMENT["IPv6"]).otherwise(_BARE_SEGMENT["IPv4"])
    has_data = (col("bwd_bytes") > bare * col("bwd_packets")).fill_null(True)
    return (col("fwd_packets") >= 3) & (col("bwd_packets") >= 2) & has_data
