"""Filling the page. Jinja escapes all text, and the page's policy lets only its own script run."""

import base64
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files

import jinja2
from markupsafe import Markup

from idsctl.feature_selection.result import Selection
from idsctl.reports.builder import Audit, Report
from idsctl.reports.html import charts
from idsctl.reports.html.charts import Chart
from idsctl.reports.html.site_map import site_map
from idsctl.reports.model_summary import ModelSummary
from idsctl.reports.summaries import FlowsSummary, VerdictsSummary
from idsctl.reports.text import formatting, incidents
from idsctl.reports.text import report as text
from idsctl.reports.text.artifacts import describe
from idsctl.reports.text.evaluation import describe_evaluation
from idsctl.reports.text.formatting import Block
from idsctl.reports.text.votes import describe_voters

_MOST_REMARKS = 20
_LONGEST_TEXT = 2000


@dataclass(frozen=True)
class Section:
    report: Report
    answer: str
    circumstances: list[str]
    parts: dict[str, list[Block | Chart]]
    """By heading."""
    audit: VerdictsSummary | None = None
    timeline: Chart | None = None


def render(audit: Audit) -> Iterator[str]:
    style, script, page = (
        files(__package__).joinpath(f"page.{it}").read_text() for it in ("css", "js", "html")
    )
    jinja = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    yield jinja.from_string(page).render(
        sections=[*map(_section, audit.reports())],
        warnings=text.warning_lines(audit.warnings(), _MOST_REMARKS),
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        words=incidents,
        size=formatting.size,
        made_from=text.made_from,
    )


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return formatting.printable(formatting.clipped(value, _LONGEST_TEXT))
    return f"{value:,}" if isinstance(value, int) else "" if value is None else value


def _section(report: Report) -> Section:
    summary, circumstances = report.summary, [*text.circumstances(report)]
    notes: dict[str, list[Block | Chart]] = {"Notes": [*text.notes(report, _MOST_REMARKS)]}
    if not isinstance(summary, VerdictsSummary):
        answer, *details = describe(summary)
        return Section(
            report, str(answer), circumstances, {"": [*details, *_charts(report)]} | notes
        )
    parts: dict[str, list[Block | Chart]] = {"The vote": [*describe_voters(summary, _MOST_REMARKS)]}
    if evaluation := summary.evaluation:
        measures = describe_evaluation("In all", evaluation)
        parts["Against the labels"] = [*measures, *charts.against_labels(evaluation)]
    timeline = charts.timeline(summary.timeline) if summary.timeline else None
    return Section(
        report, text.verdict(report, summary), circumstances, parts | notes, summary, timeline
    )


def _charts(report: Report) -> Iterator[Chart]:
    match summary := report.summary:
        case FlowsSummary() if summary.classes:
            yield charts.class_balance(summary.classes)
        case Selection():
            yield charts.convergence(summary)
        case ModelSummary():
            if evaluation := summary.cross_validation or summary.validation:
                yield from charts.against_labels(evaluation)
            yield from charts.training(summary)
        case _ if report.subnets:
            yield site_map(report.subnets)
