"""The report as text. Each artifact's section opens with the answer."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning, abridged
from idsctl.errors import listing
from idsctl.firewall.policy import RuleSet
from idsctl.reports.registry import FORMATS
from idsctl.reports.results import Report, Section
from idsctl.reports.summaries import (
    FlowsSummary,
    VerdictsSummary,
)
from idsctl.reports.text.artifacts import describe
from idsctl.reports.text.evaluation import describe_evaluation
from idsctl.reports.text.formatting import Block, counted, period, typeset
from idsctl.reports.text.incidents import describe_incidents
from idsctl.reports.text.votes import describe_voters

_MAX_NOTES = 2


def render(report: Report) -> Iterator[str]:
    """Yield the warnings, and then each section."""
    top = report.top or FORMATS["text"].top
    sections = [typeset(_section(section, top)) for section in report.sections]
    lines = warning_lines(report.warnings, _MAX_NOTES)
    yield "\n".join([typeset(lines), *sections] if lines else sections)


def warning_lines(warnings: Iterable[ResultWarning], most: int) -> list[str]:
    """Return a line for each warning, up to `most` of each type."""
    return [f"Warning ({each.type}): {each.message}" for each in abridged(warnings, most)]


def _section(section: Section, top: int) -> Iterator[Block]:
    if isinstance(summary := section.summary, VerdictsSummary):
        answer, details = headline(section, summary), _verdicts(summary, top)
    else:
        details = describe(summary)
        answer = str(next(details))
    yield f"{section.file}: {answer}"
    yield from input_summary(section)
    yield from details
    yield from notes(section, _MAX_NOTES)
    yield from made_from(section, 2)


def _verdicts(summary: VerdictsSummary, top: int) -> Iterator[Block]:
    yield from describe_incidents(summary, top)
    yield from describe_voters(summary, top)
    if summary.evaluation:
        yield from describe_evaluation("Against the labels", summary.evaluation)


def headline(section: Section, summary: VerdictsSummary) -> str:
    """Say what the verdicts come to, as in "4 incidents; 1,520 of 3,457 flows flagged"."""
    stats = replace(section.stats or RunStats(), flows=summary.flows)
    incidents = sum(summary.incident_counts.values())
    parts = [counted(incidents, "incident")] if incidents else []
    parts += _flow_counts(summary.attacks, stats, summary.undecided)
    allowed = [f"{summary.allowed:,}"] if summary.allowed else []
    if summary.allowed_findings:
        allowed = [counted(summary.allowed, "flow")] if summary.allowed else []
        allowed.append(counted(summary.allowed_findings, "finding"))
    return "; ".join([*parts, f"{' and '.join(allowed)} allowed"] if allowed else parts)


def describe_outcome(flagged: int, stats: RunStats, undecided: int = 0) -> str:
    """Say what `detect` or `vote` found, as in "1,520 of 3,457 flows flagged"."""
    findings = [counted(len({*stats.findings}), "finding")] if stats.findings else []
    return "; ".join([*findings, *_flow_counts(flagged, stats, undecided)])


def _flow_counts(flagged: int, stats: RunStats, undecided: int) -> Iterator[str]:
    """Nothing found and nothing seen never read alike, and "no attacks" is of scored flows."""
    flows = counted(stats.flows, "flow")
    if not (stats.flows or stats.pending or stats.packets or stats.rows or stats.findings):
        yield "no traffic was seen, so nothing was scored"
    elif not stats.flows:
        yield "no flow was scored"
    elif flagged or stats.findings:
        yield f"{flagged:,} of {flows} flagged"
    else:
        yield f"no attacks in {flows}"
    if undecided:
        yield f"{undecided:,} lacked the quorum and are undecided"
    if stats.pending:
        yield f"{stats.pending:,} not scored yet"


def input_summary(section: Section) -> Iterator[str]:
    """Say how much input was examined, how much was not, and what time it covers."""
    summary, stats = section.summary, section.stats
    if stats and isinstance(summary, FlowsSummary | VerdictsSummary):
        yield from filter(None, [" ".join([*describe_input(stats), *describe_period(summary)])])


def describe_input(stats: RunStats) -> Iterator[str]:
    """Say how many packets and rows were read, and how many were skipped for each reason."""
    read = [counted(n, noun) for n, noun in ((stats.packets, "packet"), (stats.rows, "row")) if n]
    skipped = ", ".join(f"{count:,} ({reason})" for reason, count in stats.skipped.items())
    if read:
        yield f"Read {' and '.join(read)}; skipped {skipped or 'none'}."


def describe_period(summary: FlowsSummary | VerdictsSummary) -> Iterator[str]:
    """Say when the flows began, if they have times."""
    if summary.first and summary.last:
        yield f"Flows began {period(summary.first, summary.last)}."


def notes(section: Section, most: int) -> Iterator[str]:
    """Yield up to `most` of the notes on the input."""
    different = [*dict.fromkeys(section.stats.notes if section.stats else [])]
    yield from (f"Note: {note}" for note in different[:most])
    if len(different) > most:
        yield f"Note: and {len(different) - most:,} more, which --format json lists"


def made_from(section: Section, most: int) -> Iterator[str]:
    """Name up to `most` of the artifact's inputs, and the version of idsctl that wrote it."""
    if inputs := section.header.provenance.inputs:
        yield f"Made from {listing(inputs, most)} by idsctl {section.header.provenance.idsctl}."


def describe_rules(rule_set: RuleSet) -> Iterator[str]:
    """Count the firewall rules, and the flows that made none for each reason."""
    drops, limits = len(rule_set.rules) - len(rule_set.limits), len(rule_set.limits)
    yield f"{counted(drops, 'rule')} to drop traffic, and {limits:,} to limit a flood."
    for reason, withheld in rule_set.withheld.items():
        yield f"Withheld ({counted(withheld.flows, 'flow')}): {reason.description}."
