"""The incidents and the hosts that matter most, in order."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
from polars import col

from idsctl.flows.labels import ANOMALY
from idsctl.flows.time import date_of
from idsctl.incidents.aggregation import Alerts, fold
from idsctl.incidents.incident import Host, Incident, Member, Service, TopN
from idsctl.incidents.wireshark import display_filter

_MOST_MEMBERS, _MOST_HOSTS = 10, 12
_AS_THEY_ARE = ("predicted", "flows", "confidence", "attack_votes", "votes", "reasons")
_VOLUME = (col("flows").cast(float) * pl.max_horizontal("flows", "packets")).sqrt()
_PRIORITY = (
    col("confidence")
    * (1 + _VOLUME.log10())
    / pl.when(col("predicted") == ANOMALY).then(2).otherwise(1)
)


@dataclass(frozen=True)
class Ranking:
    counts: dict[str, int] = field(default_factory=dict)
    """Of all incidents, by class."""
    incidents: list[Incident] = field(default_factory=list)
    hosts: list[Host] = field(default_factory=list)


def rank(alerts: Alerts, top: int, jobs: int) -> Ranking:
    if not alerts.count:
        return Ranking()
    cells = alerts.cells()
    cells = cells.with_columns(incident=fold(cells, jobs)).with_row_index("cell")
    every = cells.group_by("incident").agg(
        pl.first("predicted"),
        pl.min("first", "cell"),
        pl.max("last", "merit"),
        col("flows", "packets", "bytes", "votes", "attack_votes").cast(pl.Int64).sum(),
        confidence=(pl.sum("score") / pl.sum("flows")).round(4),
    )
    counts = every.group_by(col("predicted").cast(str)).len()
    listed = every.sort(-_PRIORITY, "cell").head(top)
    return Ranking(
        dict(counts.sort(-col("len").cast(int), "predicted").rows()),
        _incidents(listed.with_columns(alerts.reasons(listed["merit"])), cells),
        _hosts(cells),
    )


def _incidents(listed: pl.DataFrame, cells: pl.DataFrame) -> list[Incident]:
    cells = cells.filter(col("incident").is_in(listed["incident"].implode()))
    attackers, victims = (_members(cells, str, end) for end in ("attacker", "victim"))
    services, protocols = (
        _members(cells, Service, "protocol", "port"),
        _members(cells, int, "protocol"),
    )

    def incident(rank: int, row: dict[str, Any]) -> Incident:
        number, unknown = row["incident"], TopN[Any](0, [])
        found = Incident(
            rank=rank,
            attackers=attackers.get(number, unknown),
            victims=victims.get(number, unknown),
            services=services.get(number, unknown),
            protocols=protocols.get(number, unknown).busiest,
            first=row["first"] and date_of(row["first"]),
            last=row["last"] and date_of(row["last"]),
            packets=row["packets"] or None,
            bytes=row["bytes"] or None,
            **{name: row[name] for name in _AS_THEY_ARE},
        )
        return replace(found, filter=display_filter(found))

    return [incident(rank, row) for rank, row in enumerate(listed.iter_rows(named=True), start=1)]


def _members(
    cells: pl.DataFrame, make: Callable[..., Member], *keys: str
) -> dict[int, TopN[Member]]:
    members = (
        cells.drop_nulls(keys[0]).group_by("incident", *keys).agg(pl.sum("flows"), pl.min("cell"))
    )
    order = col("cell").cast(pl.Int64) - col("flows").cast(pl.Int64) * (1 << 32)
    first_few = (col(key).bottom_k_by("order", _MOST_MEMBERS) for key in (*keys, "order"))
    found = members.with_columns(order=order).group_by("incident").agg(pl.len(), *first_few)
    return {
        number: TopN(count, [make(*each[1:]) for each in sorted(zip(order, *values, strict=True))])
        for number, count, *values, order in found.iter_rows()
    }


def _hosts(cells: pl.DataFrame) -> list[Host]:
    """Those with the most convicted flows, on either side."""
    flows, none = col("flows").cast(pl.Int64), pl.lit(0, pl.Int64)
    sides = pl.concat(
        [
            cells.select("cell", "incident", host="attacker", sent=flows, got=none),
            cells.select("cell", "incident", host="victim", sent=none, got=flows),
        ]
    ).drop_nulls("host")
    sums = sides.group_by("host").agg(pl.sum("sent", "got"), pl.min("cell"))
    order = -(col("sent") + col("got")), "cell", "got"
    busiest = sums.bottom_k(_MOST_HOSTS, by=order)
    counts = sides.join(busiest, "host", "semi").group_by("host").agg(col("incident").n_unique())
    rows = busiest.join(counts, "host").sort(order).select("host", "sent", "got", "incident")
    return [Host(*row) for row in rows.iter_rows()]
