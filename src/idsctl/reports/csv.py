"""For spreadsheets: a row for each incident, or the rows of flows, features or subnets."""

from collections.abc import Iterator

import polars as pl

from idsctl.diagnostics.warnings import abridged
from idsctl.files.csv import csv_of, csv_of_batches
from idsctl.incidents.incident import Incident
from idsctl.reports.builder import Audit
from idsctl.reports.summaries import VerdictsSummary

_MOST_WARNINGS = 20
"""Of each type."""
_TEXT, _COUNT, _TIME = pl.String(), pl.Int64(), pl.Datetime("us", "UTC")
_INCIDENTS = {
    "rank": _COUNT,
    "class": _TEXT,
    "attacker": _TEXT,
    "attackers": _COUNT,
    "victim": _TEXT,
    "victims": _COUNT,
    "service": _TEXT,
    "services": _COUNT,
    "first_seen": _TIME,
    "last_seen": _TIME,
    "flows": _COUNT,
    "packets": _COUNT,
    "bytes": _COUNT,
    "confidence": pl.Float64(),
    "attack_votes": _COUNT,
    "votes": _COUNT,
    "reasons": _TEXT,
    "filter": _TEXT,
}


def render(audit: Audit) -> Iterator[str]:
    return _incidents(audit) if audit.has_verdicts else csv_of_batches(*audit.table())


def _incidents(audit: Audit) -> Iterator[str]:
    for _ in audit.verdicts("incidents"):
        pass
    summaries = (report.summary for report in audit.reports())
    (summary,) = (each for each in summaries if isinstance(each, VerdictsSummary))
    # As rows, since a line above the header would keep programs from reading the table.
    warnings = abridged(audit.warnings(), _MOST_WARNINGS)
    rows = [{"class": f"warning: {each.type}", "reasons": each.message} for each in warnings]
    yield csv_of(pl.DataFrame(rows, _INCIDENTS))
    incidents = pl.DataFrame([*map(_row, summary.incidents)], _INCIDENTS, orient="row")
    yield csv_of(incidents, with_header=False)


def _row(it: Incident) -> list[object]:
    cells: list[object] = [it.rank, it.predicted]
    for several in (it.attackers, it.victims, it.services):
        cells += " ".join(map(str, several.busiest)) or None, several.count
    volume, votes = (it.flows, it.packets, it.bytes), (it.confidence, it.attack_votes, it.votes)
    return [*cells, it.first, it.last, *volume, *votes, it.reasons, it.filter]
