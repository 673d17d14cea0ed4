"""Suricata's EVE: a line of JSON for each flagged flow, written as soon as it is known."""

import json
import time
import zlib
from collections.abc import Iterator
from functools import partial

import polars as pl
import pyarrow as pa
from polars import col

from idsctl.artifacts.detections import as_text, metadata_of
from idsctl.diagnostics.warnings import ResultWarning, abridged
from idsctl.files.sanitize import sanitize
from idsctl.findings import Finding
from idsctl.flows.direction import HAS_PORTS, IS_ICMP, identities
from idsctl.flows.labels import ANOMALY
from idsctl.flows.origin import Profile
from idsctl.flows.protocols import ICMP, ICMPV6, NAMES
from idsctl.flows.time import LAST_DATE
from idsctl.parallel.threads import ordered_map
from idsctl.reports.community_id import COUNTERPARTS, community_id
from idsctl.reports.results import AlertStream

_SLICE_ROWS = 8192
_MAX_WARNINGS = 20
"""Of each type."""
_FLOW_IDS = 1 << 51
"""Suricata's own stay below this, since jq and JavaScript round larger numbers."""
_HIGH_SCORE = 0.9
_LOCAL_SIGNATURES = range(1_000_000, 2_000_000)
_PROTOCOLS = (
    {number: f"{number:03}" for number in range(256)}
    | {number: name.upper() for number, name in NAMES.items()}
    | {ICMPV6: "IPv6-ICMP"}
)
_UNKNOWN = r',"\w+":(?:null|\[null\])'
"""EVE leaves out what is not known. Within a string, these quotes would be escaped."""


def render(stream: AlertStream) -> Iterator[str]:
    """Yield an alert for each flagged flow and each finding, and an event for each warning."""
    for event in stream.events:
        if isinstance(event, Finding):
            yield _finding_line(event)
        elif isinstance(event, list):
            yield _engine_events(abridged(event, _MAX_WARNINGS))
        else:
            alerts = event.drop_columns(["ballots", "absent"]).filter(event["attack"])
            slices = (alerts.slice(at, _SLICE_ROWS) for at in range(0, len(alerts), _SLICE_ROWS))
            yield from ordered_map(
                partial(_flow_lines, profile=stream.profile), slices, stream.jobs
            )


def _engine_events(warnings: list[ResultWarning]) -> str:
    """Suricata writes its own warnings as events of this type."""
    frame = pl.DataFrame([{"name": str(it.type), "message": it.message} for it in warnings])
    return frame.select(
        timestamp=_timestamp(pl.lit(time.time_ns() // 1000)),
        log_level=pl.lit("Warning"),
        event_type=pl.lit("engine"),
        engine=pl.struct(sanitize(col("message")), module=pl.lit("idsctl"), warning="name"),
    ).write_ndjson()


def _flow_lines(alerts: pa.RecordBatch, profile: Profile | None) -> str:
    results = ("flow_id", "predicted", "score", "votes", "attack_votes", "reasons")
    flows = identities(alerts, profile).with_columns(pl.Series(it, alerts[it]) for it in results)
    ends = (
        flows[name].to_list() for name in ("src_ip", "dst_ip", "protocol", "src_port", "dst_port")
    )
    is_paired = (
        col("protocol").eq(it) & col("src_port").is_in([*COUNTERPARTS[it]]) for it in (ICMP, ICMPV6)
    )
    event = pl.struct(
        timestamp=_timestamp(col("start").fill_null(time.time_ns() // 1000)),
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
        alert=_alert(
            flows["predicted"],
            attack_votes=col("attack_votes"),
            votes=col("votes"),
            reasons=sanitize(col("reasons")),
            flow_id=col("flow_id"),
        ),
        flow=pl.when(col("start").is_not_null()).then(
            pl.struct(
                start=_timestamp(col("start")),
                pkts_toserver="fwd_packets",
                pkts_toclient="bwd_packets",
                bytes_toserver="fwd_bytes",
                bytes_toclient="bwd_bytes",
            )
        ),
    )
    lines = flows.select(line=_encoded(event))
    if (metadata := metadata_of(alerts)).num_columns:
        closing = ',"idsctl":{' + _json_members(metadata) + "}}"
        lines = lines.select(col("line").str.strip_suffix("}") + closing)
    return lines.write_csv(include_header=False, quote_style="never")


def _finding_line(finding: Finding) -> str:
    is_timed = finding.first and 0 < finding.first < LAST_DATE
    event = pl.struct(
        timestamp=_timestamp(
            pl.lit(finding.first if is_timed else time.time_ns() // 1000, pl.Int64)
        ),
        event_type=pl.lit("alert"),
        src_ip=sanitize(pl.lit(finding.attacker)),
        dest_ip=sanitize(pl.lit(finding.victim, pl.String)),
        alert=_alert(pl.Series([finding.attack]), explanation=sanitize(pl.lit(finding.summary))),
    )
    row = pl.DataFrame({"predicted": [finding.attack], "score": [float(finding.score)]})
    return row.select(_encoded(event)).write_csv(include_header=False, quote_style="never")


def _encoded(event: pl.Expr) -> pl.Expr:
    return event.struct.json_encode().str.replace_all(_UNKNOWN, "")


def _json_members(metadata: pa.RecordBatch) -> pl.Expr:
    """Each row's known values as `"name":"text"`, joined by commas.

    They are encoded one by one, since the names are the user's and `_UNKNOWN` would miss some.
    """
    names = pl.select(sanitize(pl.lit(pl.Series(metadata.column_names)))).to_series()
    members = []
    for name, column in zip(names, metadata.columns, strict=True):
        values = pl.lit(pl.Series(as_text(column)))
        quoted = pl.struct(v=sanitize(values)).struct.json_encode().str.slice(len('{"v"'))
        member = pl.lit(json.dumps(name)) + quoted.str.strip_suffix("}")
        members.append(pl.when(values.is_not_null()).then(member))
    return pl.concat_str(members, separator=",", ignore_nulls=True)


def _alert(classes: pl.Series, **details: pl.Expr) -> pl.Expr:
    signatures = {
        name: _LOCAL_SIGNATURES[zlib.crc32(name.encode()) % len(_LOCAL_SIGNATURES)]
        for name in classes.unique()
    }
    values = {"score": col("score").round(4)} | details
    return pl.struct(
        action=pl.lit("allowed"),
        gid=1,
        signature_id=col("predicted").replace_strict(signatures),
        rev=1,
        signature="idsctl: " + sanitize(col("predicted")),
        category=sanitize(col("predicted")),
        severity=pl.when(col("predicted") == ANOMALY)
        .then(3)
        .when(col("score") < _HIGH_SCORE)
        .then(2)
        .otherwise(1),
        # A rule's metadata are lists of text.
        metadata=pl.struct(pl.concat_list(it.cast(str)).alias(name) for name, it in values.items()),
    )


def _timestamp(microseconds: pl.Expr) -> pl.Expr:
    return microseconds.cast(pl.Datetime("us")).dt.to_string("%FT%T%.6f+0000")
