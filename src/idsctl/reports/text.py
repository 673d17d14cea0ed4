"""The report as text. Each artifact's section opens with the answer."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from idsctl.artifacts.totals import Totals
from idsctl.artifacts.warnings import ResultWarning, abridged
from idsctl.blocking.policy import Cuts
from idsctl.errors import listing
from idsctl.reports.audit import Audit, Report
from idsctl.reports.descriptions import describe
from idsctl.reports.evaluation import describe_evaluation
from idsctl.reports.incidents import describe_incidents
from idsctl.reports.summaries import (
    FlowsSummary,
    VerdictsSummary,
)
from idsctl.reports.typesetting import Block, counted, percent, period, typeset
from idsctl.reports.voters import describe_voters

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
    totals = replace(report.totals or Totals(), flows=summary.flows)
    answer = found(summary.attacks, totals, summary.undecided)
    if incidents := sum(summary.incident_counts.values()):
        answer = f"{counted(incidents, 'incident')}, from {answer}"
    return f"{answer}; {summary.allowed:,} allowed" if summary.allowed else answer


def circumstances(report: Report) -> Iterator[str]:
    """How much was examined, and how much was not."""
    summary, totals = report.summary, report.totals
    if totals and isinstance(summary, FlowsSummary | VerdictsSummary):
        yield from filter(None, [" ".join([*account(totals), *began(summary)])])


def notes(report: Report, most: int) -> Iterator[str]:
    different = [*dict.fromkeys(report.totals.notes if report.totals else [])]
    yield from (f"Note: {note}" for note in different[:most])
    if len(different) > most:
        yield f"Note: and {len(different) - most:,} more, which --format json lists"


def made_from(report: Report, most: int) -> Iterator[str]:
    if inputs := report.header.provenance.inputs:
        yield f"Made from {listing(inputs, most)} by idsctl {report.header.provenance.idsctl}."


def account(totals: Totals) -> Iterator[str]:
    read = [counted(n, noun) for n, noun in ((totals.packets, "packet"), (totals.rows, "row")) if n]
    skipped = ", ".join(f"{count:,} ({reason})" for reason, count in totals.skipped.items())
    if read:
        yield f"Read {' and '.join(read)}; skipped {skipped or 'none'}."


def found(attacks: int, totals: Totals, undecided: int = 0) -> str:
    flows = totals.flows
    rest = f"; {undecided:,} lacked the quorum and are undecided" if undecided else ""
    rest += f"; {totals.pending:,} not judged yet" if totals.pending else ""
    if not flows:
        is_empty = not (totals.pending or totals.packets or totals.rows)
        return (
            "no traffic was seen, so nothing was judged"
            if is_empty
            else f"no flow was judged{rest}"
        )
    if not attacks:
        return f"no attacks in {counted(flows, 'flow')}{rest}"
    share = percent(attacks / flows)
    return f"{counted(attacks, 'attack')} in {counted(flows, 'flow')} ({share}){rest}"


def describe_cuts(cuts: Cuts) -> Iterator[str]:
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
