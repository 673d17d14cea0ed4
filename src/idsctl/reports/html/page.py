"""Filling the page. Jinja escapes all text, and the page's policy lets only its own script run."""

import base64
import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files

import jinja2
from markupsafe import Markup

from idsctl.feature_selection.result import Selection
from idsctl.files.sanitize import printable
from idsctl.reports.model_summary import ModelSummary
from idsctl.reports.results import Report, Section
from idsctl.reports.summaries import FlowsSummary, VerdictsSummary
from idsctl.reports.text import formatting, incidents
from idsctl.reports.text import report as text
from idsctl.reports.text.artifacts import describe
from idsctl.reports.text.evaluation import describe_evaluation
from idsctl.reports.text.formatting import Block
from idsctl.reports.text.votes import describe_voters

# Under cron there may be no home for a font cache, which is no reason to send mail. matplotlib
# complains as it is imported, so this comes first.
logging.getLogger("matplotlib").setLevel(logging.ERROR)

from idsctl.reports.html import charts  # noqa: E402
from idsctl.reports.html.charts import Chart  # noqa: E402
from idsctl.reports.html.subnet_map import site_map  # noqa: E402

_MAX_REMARKS = 20
_LONGEST_TEXT = 2000


@dataclass(frozen=True)
class _Panel:
    """A section of the report, laid out for the template."""

    section: Section
    answer: str
    input_summary: list[str]
    parts: dict[str, list[Block | Chart]]
    """By heading."""
    verdicts: VerdictsSummary | None = None
    timeline: Chart | None = None


def render(report: Report) -> Iterator[str]:
    """Yield the page."""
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
        panels=[*map(_panel, report.listed_in("html").sections)],
        warnings=text.warning_lines(report.warnings, _MAX_REMARKS),
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        words=incidents,
        any_vote=lambda listed: any(map(incidents.has_vote, listed)),
        size=formatting.size,
        made_from=text.made_from,
    )


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(formatting.clipped(value, _LONGEST_TEXT))
    return f"{value:,}" if isinstance(value, int) else "" if value is None else value


def _panel(section: Section) -> _Panel:
    summary, input_summary = section.summary, [*text.input_summary(section)]
    notes: dict[str, list[Block | Chart]] = {"Notes": [*text.notes(section, _MAX_REMARKS)]}
    if not isinstance(summary, VerdictsSummary):
        answer, *details = describe(summary)
        return _Panel(
            section, str(answer), input_summary, {"": [*details, *_charts(section)]} | notes
        )
    parts: dict[str, list[Block | Chart]] = {"The vote": [*describe_voters(summary, _MAX_REMARKS)]}
    if evaluation := summary.evaluation:
        measures = describe_evaluation("In all", evaluation)
        parts["Against the labels"] = [*measures, *charts.against_labels(evaluation)]
    timeline = charts.timeline(summary.timeline) if summary.timeline else None
    return _Panel(
        section, text.headline(section, summary), input_summary, parts | notes, summary, timeline
    )


def _charts(section: Section) -> Iterator[Chart]:
    match summary := section.summary:
        case FlowsSummary() if summary.classes:
            yield charts.class_balance(summary.classes)
        case Selection():
            yield charts.convergence(summary)
        case ModelSummary():
            if evaluation := summary.cross_validation or summary.validation:
                yield from charts.against_labels(evaluation)
            yield from charts.training(summary)
        case _ if section.subnets:
            yield site_map(section.subnets)
