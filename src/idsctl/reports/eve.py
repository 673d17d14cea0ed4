"""Suricata's EVE: a line of JSON for each convicted flow, written as soon as it is known."""

import time
import zlib
from collections.abc import Iterator
from functools import partial

import polars as pl
import pyarrow as pa
from polars import col

from idsctl.diagnostics.warnings import ResultWarning, abridged
from idsctl.files.sanitize import sanitize
from idsctl.flows.direction import HAS_PORTS, IS_ICMP, identities
from idsctl.flows.labels import ANOMALY
from idsctl.flows.origin import Profile
from idsctl.flows.protocols import ICMP, ICMPV6, NAMES
from idsctl.parallel.threads import ordered_map
from idsctl.reports.builder import Audit
from idsctl.reports.community_id import COUNTERPARTS, community_id

_SLICE_ROWS = 8192
_MOST_WARNINGS = 20
"""Of each type."""
_FLOW_IDS = 1 << 51
"""Suricata's own stay below this, since jq and JavaScript round larger numbers."""
_SURE = 0.9
_LOCAL_SIGNATURES = range(1_000_000, 2_000_000)
_PROTOCOLS = (
    {number: f"{number:03}" for number in range(256)}
    | {number: name.upper() for number, name in NAMES.items()}
    | {ICMPV6: "IPv6-ICMP"}
)
_UNKNOWN = r',"\w+":(?:null|\[null\])'
"""EVE leaves out what is not known. Within a string, these quotes would be escaped."""


def render(audit: Audit) -> Iterator[str]:
    told: set[ResultWarning] = set()

    def new_warnings() -> Iterator[str]:
        if new := [warning for warning in audit.warnings() if warning not in told]:
            told.update(new)
            yield _engine_events(abridged(new, _MOST_WARNINGS))

    for verdicts, profile in audit.verdicts("alerts"):
        yield from new_warnings()
        alerts = verdicts.drop_columns(["ballots", "absent"]).filter(verdicts["attack"])
        slices = (alerts.slice(at, _SLICE_ROWS) for at in range(0, len(alerts), _SLICE_ROWS))
        yield from ordered_map(partial(_lines, profile=profile), slices, audit.jobs)
    yield from new_warnings()


def _engine_events(warnings: list[ResultWarning]) -> str:
    """Suricata writes its own warnings as events of this type."""
    frame = pl.DataFrame([{"name": str(it.type), "message": it.message} for it in warnings])
    return frame.select(
        timestamp=_written(pl.lit(time.time_ns() // 1000)),
        log_level=pl.lit("Warning"),
        event_type=pl.lit("engine"),
        engine=pl.struct(sanitize(col("message")), module=pl.lit("idsctl"), warning="name"),
    ).write_ndjson()


def _lines(alerts: pa.RecordBatch, profile: Profile | None) -> str:
    judged = ("flow_id", "predicted", "score", "votes", "attack_votes", "reasons")
    flows = identities(alerts, profile).with_columns(pl.Series(it, alerts[it]) for it in judged)
    ends = (
        flows[name].to_list() for name in ("src_ip", "dst_ip", "protocol", "src_port", "dst_port")
    )
    is_paired = (
        col("protocol").eq(it) & col("src_port").is_in([*COUNTERPARTS[it]]) for it in (ICMP, ICMPV6)
    )
    event = pl.struct(
        timestamp=_written(col("start").fill_null(time.time_ns() // 1000)),
        flow_id=col("flow_id") % _FLOW_IDS,
        event_type=pl.lit("alert"),
        src_ip=sanitize(col("src_ip")),
        src_port=pl.when(HAS_PORTS).then("src_port"),
        dest_ip=sanitize(col("dst_ip")),
        dest_port=pl.when(HAS_PORTS).then("dst_port"),
        proto=col("protocol").replace_strict(_PROTOCOLS, return_dtype=pl.String),
        icmp_type=pl.when(IS_ICMP).then("src_port"),
        icmp_code=pl.when(pl.any_horizontal(is_paired)).then(0).when(IS_ICMP).then("dst_port"),
        community_id=pl.Series([*map(community_id, *ends)], dtype=pl.String),
        alert=_alert(flows["predicted"]),
        flow=pl.when(col("start").is_not_null()).then(
            pl.struct(
                start=_written(col("start")),
                pkts_toserver="fwd_packets",
                pkts_toclient="bwd_packets",
                bytes_toserver="fwd_bytes",
                bytes_toclient="bwd_bytes",
            )
        ),
    )
    lines = flows.select(event.struct.json_encode().str.replace_all(_UNKNOWN, ""))
    return lines.write_csv(include_header=False, quote_style="never")


def _alert(classes: pl.Series) -> pl.Expr:
    signatures = {
        name: _LOCAL_SIGNATURES[zlib.crc32(name.encode()) % len(_LOCAL_SIGNATURES)]
        for name in classes.unique()
    }
    values = {
        "score": col("score").round(4),
        "attack_votes": col("attack_votes"),
        "votes": col("votes"),
        "reasons": sanitize(col("reasons")),
        "flow_id": col("flow_id"),
    }
    return pl.struct(
        action=pl.lit("allowed"),
        gid=1,
        signature_id=col("predicted").replace_strict(signatures),
        rev=1,
        signature="idsctl: " + sanitize(col("predicted")),
        category=sanitize(col("predicted")),
        severity=pl.when(col("predicted") == ANOMALY)
        .then(3)
        .when(col("score") < _SURE)
        .then(2)
        .otherwise(1),
        # A rule's metadata are lists of text.
        metadata=pl.struct(pl.concat_list(it.cast(str)).alias(name) for name, it in values.items()),
    )


def _written(microseconds: pl.Expr) -> pl.Expr:
    return microseconds.cast(pl.Datetime("us")).dt.to_string("%FT%T%.6f+0000")
