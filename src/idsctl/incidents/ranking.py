"""Ranking incidents by how serious they are, and hosts by how involved they are."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
from polars import col

from idsctl.findings import Finding
from idsctl.flows.labels import ANOMALY
from idsctl.flows.time import LAST_DATE, to_datetime_utc
from idsctl.incidents.aggregation import Alerts, fold
from idsctl.incidents.explanations import explain
from idsctl.incidents.incident import Host, Incident, Service, TopN, Value
from idsctl.incidents.wireshark import display_filter

_MAX_LISTED, _MAX_HOSTS = 10, 12
_COPIED = ("predicted", "flows", "confidence", "attack_votes", "votes", "reasons")
_VOLUME = (col("flows").cast(float) * pl.max_horizontal("flows", "packets")).sqrt().clip(1)
_PRIORITY = (
    col("confidence")
    * (1 + _VOLUME.log10())
    / pl.when(col("predicted") == ANOMALY).then(2).otherwise(1)
)


@dataclass(frozen=True)
class Ranking:
    """The listed incidents and hosts, most serious first."""

    counts: dict[str, int] = field(default_factory=dict)
    """All incidents by class, listed or not."""
    incidents: list[Incident] = field(default_factory=list)
    hosts: list[Host] = field(default_factory=list)


def rank(alerts: Alerts, findings: list[Finding], top: int, jobs: int) -> Ranking:
    """Fold the alerts into incidents, add one for each finding, and list the `top` most serious."""
    ranking = _rank_alerts(alerts, top, jobs) if alerts.count else Ranking()
    if not findings:
        return ranking
    every = [*ranking.incidents, *map(finding_incident, findings)]
    measures = pl.DataFrame(
        [(it.predicted, it.confidence, it.flows, it.packets) for it in every],
        {"predicted": pl.String, "confidence": pl.Float64, "flows": pl.Int64, "packets": pl.Int64},
        orient="row",
    )
    order = measures.with_row_index().sort(-_PRIORITY, "index")["index"].head(top)
    counts = Counter(ranking.counts) + Counter(finding.attack for finding in findings)
    return Ranking(
        dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))),
        [replace(every[index], rank=rank) for rank, index in enumerate(order, start=1)],
        ranking.hosts,
    )


def finding_incident(finding: Finding) -> Incident:
    """Return a finding as an incident, which has no rank yet."""
    times = [
        to_datetime_utc(it) for it in (finding.first, finding.last) if it and 0 < it < LAST_DATE
    ]
    incident = Incident(
        rank=0,
        predicted=finding.attack,
        attackers=TopN(1, [finding.attacker]),
        victims=TopN(1, [finding.victim]) if finding.victim else TopN(0, []),
        services=TopN(0, []),
        protocols=[],
        first=min(times, default=None),
        last=max(times, default=None),
        flows=finding.flows,
        packets=None,
        bytes=None,
        confidence=round(finding.score, 4),
        attack_votes=0,
        votes=0,
        reasons=None,
        explanation=finding.summary,
    )
    return replace(incident, filter=display_filter(incident))


def _rank_alerts(alerts: Alerts, top: int, jobs: int) -> Ranking:
    groups = alerts.groups()
    groups = groups.with_columns(incident=fold(groups, jobs)).with_row_index("group")
    every = groups.group_by("incident").agg(
        pl.first("predicted"),
        pl.min("first", "group"),
        pl.max("last", "sort_key"),
        col("flows", "packets", "bytes", "votes", "attack_votes").cast(pl.Int64).sum(),
        confidence=(pl.sum("score") / pl.sum("flows")).round(4),
    )
    counts = every.group_by(col("predicted").cast(str)).len()
    listed = every.sort(-_PRIORITY, "group").head(top)
    return Ranking(
        dict(counts.sort(-col("len").cast(int), "predicted").rows()),
        _incidents(listed.with_columns(alerts.reasons(listed["sort_key"])), groups, alerts),
        _hosts(groups),
    )


def _incidents(listed: pl.DataFrame, groups: pl.DataFrame, alerts: Alerts) -> list[Incident]:
    groups = groups.filter(col("incident").is_in(listed["incident"].implode()))
    attackers, victims = (_busiest(groups, str, end) for end in ("attacker", "victim"))
    services, protocols = (
        _busiest(groups, Service, "protocol", "port"),
        _busiest(groups, int, "protocol"),
    )
    metadata = alerts.metadata.commonest(groups)

    def incident(rank: int, row: dict[str, Any]) -> Incident:
        number, unknown = row["incident"], TopN[Any](0, [])
        found = Incident(
            rank=rank,
            attackers=attackers.get(number, unknown),
            victims=victims.get(number, unknown),
            services=services.get(number, unknown),
            protocols=protocols.get(number, unknown).busiest,
            first=row["first"] and to_datetime_utc(row["first"]),
            last=row["last"] and to_datetime_utc(row["last"]),
            packets=row["packets"] or None,
            bytes=row["bytes"] or None,
            explanation=row["reasons"] and explain(row["reasons"], alerts.profile),
            metadata=metadata.get(number, {}),
            **{name: row[name] for name in _COPIED},
        )
        return replace(found, filter=display_filter(found))

    return [incident(rank, row) for rank, row in enumerate(listed.iter_rows(named=True), start=1)]


def _busiest(
    groups: pl.DataFrame, make: Callable[..., Value], *keys: str
) -> dict[int, TopN[Value]]:
    counts = (
        groups.drop_nulls(keys[0]).group_by("incident", *keys).agg(pl.sum("flows"), pl.min("group"))
    )
    order = col("group").cast(pl.Int64) - col("flows").cast(pl.Int64) * (1 << 32)
    first_few = (col(key).bottom_k_by("order", _MAX_LISTED) for key in (*keys, "order"))
    found = counts.with_columns(order=order).group_by("incident").agg(pl.len(), *first_few)
    return {
        number: TopN(count, [make(*each[1:]) for each in sorted(zip(order, *values, strict=True))])
        for number, count, *values, order in found.iter_rows()
    }


def _hosts(groups: pl.DataFrame) -> list[Host]:
    """The hosts with the most flagged flows, on either side."""
    flows, none = col("flows").cast(pl.Int64), pl.lit(0, pl.Int64)
    sides = pl.concat(
        [
            groups.select("group", "incident", host="attacker", sent=flows, received=none),
            groups.select("group", "incident", host="victim", sent=none, received=flows),
        ]
    ).drop_nulls("host")
    sums = sides.group_by("host").agg(pl.sum("sent", "received"), pl.min("group"))
    order = -(col("sent") + col("received")), "group", "received"
    busiest = sums.bottom_k(_MAX_HOSTS, by=order)
    counts = sides.join(busiest, "host", "semi").group_by("host").agg(col("incident").n_unique())
    rows = busiest.join(counts, "host").sort(order).select("host", "sent", "received", "incident")
    return [Host(*row) for row in rows.iter_rows()]
