"""For spreadsheets: a row for each incident, or the rows of flows, features or subnets."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa
from polars import selectors

from idsctl.incidents.incident import Incident
from idsctl.reports.audit import Audit
from idsctl.reports.harmless import harmless
from idsctl.reports.summaries import VerdictsSummary

_FORMULA = r"(^|;)([\s\"]*[=+@-])"
"""Where the separator is expected to be a semicolon, a cell begins after each one."""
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
    frames = _incidents(audit) if audit.has_verdicts else _table(*audit.table())
    for number, frame in enumerate(frames):
        lists = selectors.list().cast(pl.List(pl.String)).list.join(" ")
        safe = frame.with_columns(lists).with_columns(_as_text(selectors.string()))
        safe.columns = pl.select(_as_text(pl.lit(pl.Series(frame.columns)))).to_series().to_list()
        yield safe.write_csv(include_header=not number, datetime_format="%F %T%.f")


def _incidents(audit: Audit) -> Iterator[pl.DataFrame]:
    for _ in audit.verdicts("incidents"):
        pass
    summaries = (report.summary for report in audit.reports())
    (summary,) = (each for each in summaries if isinstance(each, VerdictsSummary))
    yield pl.DataFrame([*map(_row, summary.incidents)], _INCIDENTS, orient="row")


def _row(it: Incident) -> list[object]:
    cells: list[object] = [it.rank, it.predicted]
    for several in (it.attackers, it.victims, it.services):
        cells += " ".join(map(str, several.busiest)) or None, several.count
    volume, votes = (it.flows, it.packets, it.bytes), (it.confidence, it.attack_votes, it.votes)
    return [*cells, it.first, it.last, *volume, *votes, it.reasons, it.filter]


def _table(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> Iterator[pl.DataFrame]:
    yield pl.DataFrame(schema.empty_table())
    yield from map(pl.DataFrame, batches)


def _as_text(cells: pl.Expr) -> pl.Expr:
    """An apostrophe keeps a spreadsheet from running a cell."""
    return harmless(cells).str.replace_all(_FORMULA, "${1}'${2}")
