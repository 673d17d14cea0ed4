"""For spreadsheets: a row for each incident, or the rows of flows, features or subnets."""

from collections.abc import Iterator

import polars as pl

from idsctl.diagnostics.warnings import abridged
from idsctl.files.csv import csv_of, csv_of_batches
from idsctl.incidents.incident import Incident
from idsctl.reports.results import Report, Rows

_MAX_WARNINGS = 20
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
    "explanation": _TEXT,
}


def render(result: Report | Rows) -> Iterator[str]:
    """Yield a report's incidents, or a table's rows as they are read."""
    return _incidents(result) if isinstance(result, Report) else csv_of_batches(*result)


def _incidents(report: Report) -> Iterator[str]:
    incidents = report.incidents
    names = [*dict.fromkeys(name for incident in incidents for name in incident.metadata)]
    schema = _INCIDENTS | {f"metadata.{name}": _TEXT for name in names}
    # As rows, since a line above the header would keep programs from reading the table.
    warnings = abridged(report.warnings, _MAX_WARNINGS)
    rows = [{"class": f"warning: {each.type}", "reasons": each.message} for each in warnings]
    yield csv_of(pl.DataFrame(rows, schema))
    table = pl.DataFrame([_row(incident, names) for incident in incidents], schema, orient="row")
    yield csv_of(table, with_header=False)


def _row(it: Incident, metadata: list[str]) -> list[object]:
    cells: list[object] = [it.rank, it.predicted]
    for top in (it.attackers, it.victims, it.services):
        cells += " ".join(map(str, top.busiest)) or None, top.count
    cells += it.first, it.last, it.flows, it.packets, it.bytes
    cells += it.confidence, it.attack_votes, it.votes, it.reasons, it.filter, it.explanation
    for name in metadata:
        cells.append(", ".join(it.metadata[name].busiest) or None if name in it.metadata else None)
    return cells
