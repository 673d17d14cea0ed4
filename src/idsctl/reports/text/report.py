"""The report as text. Each artifact's section opens with the answer."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning, abridged
from idsctl.errors import listing
from idsctl.firewall.policy import RuleSet
from idsctl.reports.builder import Audit, Report
from idsctl.reports.summaries import (
    FlowsSummary,
    VerdictsSummary,
)
from idsctl.reports.text.artifacts import describe
from idsctl.reports.text.evaluation import describe_evaluation
from idsctl.reports.text.formatting import Block, counted, percent, period, typeset
from idsctl.reports.text.incidents import describe_incidents
from idsctl.reports.text.votes import describe_voters

_MOST_NOTES = 2


def render(audit: Audit) -> Iterator[str]:
    sections = [typeset(_section(report, audit.view.top)) for report in audit.reports()]
    lines = warning_lines(audit.warnings(), _MOST_NOTES)
    yield "\n".join([typeset(lines), *sections] if lines else sections)


def warning_lines(warnings: Iterable[ResultWarning], most: int) -> list[str]:
    """With up to `most` of each type."""
    return [f"Warning ({each.type}): {each.message}" for each in abridged(warnings, most)]


def _section(report: Report, top: int) -> Iterator[Block]:
    if isinstance(summary := report.summary, VerdictsSummary):
        answer, details = verdict(report, summary), _verdicts(summary, top)
    else:
        details = describe(summary)
        answer = str(next(details))
    yield f"{report.file}: {answer}"
    yield from circumstances(report)
    yield from details
    yield from notes(report, _MOST_NOTES)
    yield from made_from(report, 2)


def verdict(report: Report, summary: VerdictsSummary) -> str:
    stats = replace(report.stats or RunStats(), flows=summary.flows)
    answer = found(summary.attacks, stats, summary.undecided)
    if incidents := sum(summary.incident_counts.values()):
        answer = f"{counted(incidents, 'incident')}, from {answer}"
    return f"{answer}; {summary.allowed:,} allowed" if summary.allowed else answer


def circumstances(report: Report) -> Iterator[str]:
    """How much was examined, and how much was not."""
    summary, stats = report.summary, report.stats
    if stats and isinstance(summary, FlowsSummary | VerdictsSummary):
        yield from filter(None, [" ".join([*account(stats), *began(summary)])])


def notes(report: Report, most: int) -> Iterator[str]:
    different = [*dict.fromkeys(report.stats.notes if report.stats else [])]
    yield from (f"Note: {note}" for note in different[:most])
    if len(different) > most:
        yield f"Note: and {len(different) - most:,} more, which --format json lists"


def made_from(report: Report, most: int) -> Iterator[str]:
    if inputs := report.header.provenance.inputs:
        yield f"Made from {listing(inputs, most)} by idsctl {report.header.provenance.idsctl}."


def account(stats: RunStats) -> Iterator[str]:
    read = [counted(n, noun) for n, noun in ((stats.packets, "packet"), (stats.rows, "row")) if n]
    skipped = ", ".join(f"{count:,} ({reason})" for reason, count in stats.skipped.items())
    if read:
        yield f"Read {' and '.join(read)}; skipped {skipped or 'none'}."


def found(attacks: int, stats: RunStats, undecided: int = 0) -> str:
    flows = stats.flows
    rest = f"; {undecided:,} lacked the quorum and are undecided" if undecided else ""
    rest += f"; {stats.pending:,} not judged yet" if stats.pending else ""
    if not flows:
        is_empty = not (stats.pending or stats.packets or stats.rows)
        return (
            "no traffic was seen, so nothing was judged"
            if is_empty
            else f"no flow was judged{rest}"
        )
    if not attacks:
        return f"no attacks in {counted(flows, 'flow')}{rest}"
    share = percent(attacks / flows)
    return f"{counted(attacks, 'attack')} in {counted(flows, 'flow')} ({share}){rest}"


def describe_cuts(cuts: RuleSet) -> Iterator[str]:
    drops, limits = len(cuts.rules) - len(cuts.limits), len(cuts.limits)
    yield f"{counted(drops, 'rule')} to drop traffic, and {limits:,} to limit a flood."
    for reason, cases in cuts.withheld.items():
        yield f"Withheld ({counted(cases.flows, 'flow')}): {reason}."


def _verdicts(summary: VerdictsSummary, top: int) -> Iterator[Block]:
    yield from describe_incidents(summary, top)
    yield from describe_voters(summary, top)
    if summary.evaluation:
        yield from describe_evaluation("Against the labels", summary.evaluation)


def began(summary: FlowsSummary | VerdictsSummary) -> Iterator[str]:
    if summary.first and summary.last:
        yield f"Flows began {period(summary.first, summary.last)}."
