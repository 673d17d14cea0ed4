"""The report as text. Each artifact's section opens with the answer."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from idsctl.artifacts.totals import Totals
from idsctl.blocking.policy import Cuts
from idsctl.errors import listing
from idsctl.flows.labels import ANOMALY
from idsctl.models.model import Update
from idsctl.reports.audit import Audit, Report
from idsctl.reports.evaluation import describe_evaluation
from idsctl.reports.incidents import describe_incidents
from idsctl.reports.summaries import (
    FlowsSummary,
    ModelSummary,
    SubnetsSummary,
    VerdictsSummary,
)
from idsctl.reports.training import describe_training
from idsctl.reports.typesetting import Block, Table, counted, percent, period, typeset
from idsctl.reports.voters import describe_voters
from idsctl.selection.selection import Selection

_MOST_NOTES = 2


def render(audit: Audit) -> Iterator[str]:
    yield "\n".join(typeset(_section(report, audit.view.top)) for report in audit.reports())


def _section(report: Report, top: int) -> Iterator[Block]:
    if isinstance(summary := report.summary, VerdictsSummary):
        answer, details = verdict(report, summary), _verdicts(summary, top)
    else:
        details = describe(summary)
        answer = str(next(details))
    yield f"{report.file}: {answer}"
    yield from circumstances(report, _MOST_NOTES)
    yield from details
    yield from notes(report, _MOST_NOTES)
    yield from made_from(report, 2)


def describe(summary: FlowsSummary | Selection | SubnetsSummary | ModelSummary) -> Iterator[Block]:
    """Yield a line with the answer, then the details."""
    match summary:
        case FlowsSummary():
            return _flows(summary)
        case Selection():
            return _selection(summary)
        case SubnetsSummary():
            return _subnets(summary)
        case ModelSummary():
            return _model(summary)


def verdict(report: Report, summary: VerdictsSummary) -> str:
    totals = replace(report.totals or Totals(), flows=summary.flows)
    answer = found(summary.attacks, totals, summary.undecided)
    if incidents := sum(summary.incident_counts.values()):
        answer = f"{counted(incidents, 'incident')}, from {answer}"
    return f"{answer}; {summary.allowed:,} allowed" if summary.allowed else answer


def circumstances(report: Report, most: int) -> Iterator[str]:
    """How much was examined, and how much was not."""
    summary, totals = report.summary, report.totals
    if totals and isinstance(summary, FlowsSummary | VerdictsSummary):
        if line := " ".join([*account(totals), *_period(summary.first, summary.last)]):
            yield line
        yield from _remarks("Damaged input", totals.damage + totals.earlier_damage, most)


def notes(report: Report, most: int) -> Iterator[str]:
    return _remarks("Note", report.totals.notes if report.totals else [], most)


def _remarks(title: str, remarks: list[str], most: int) -> Iterator[str]:
    different = [*dict.fromkeys(remarks)]
    yield from (f"{title}: {remark}" for remark in different[:most])
    if len(different) > most:
        yield f"{title}: and {len(different) - most:,} more, which --format json lists"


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


def _flows(summary: FlowsSummary) -> Iterator[Block]:
    yield f"{counted(summary.flows, 'flow')} with {len(summary.columns)} columns ({summary.layout})"
    classes = summary.classes | ({"(no label)": summary.unlabelled} if summary.unlabelled else {})
    if summary.classes:
        yield _shares("class", classes, summary.flows)
    elif summary.flows:
        yield "No flow has a label."


def _selection(selection: Selection) -> Iterator[Block]:
    sizes = " and ".join(str(len(search.selected)) for search in selection.searches)
    yield f"{sizes} of {counted(len(selection.features), 'feature')} selected"
    yield from _set_aside(selection.set_aside)
    for search in selection.searches:
        yield f"{search.controller or 'Selected'}: {', '.join(search.selected)}"
    yield Table(
        [
            "search",
            "sets tried",
            "first fitness",
            "last fitness",
            "errors on own sample",
            "with all",
        ],
        [
            [
                search.controller or "all",
                search.evaluations,
                *(f"{search.history[end]:.4g}" for end in (0, -1)),
                percent(search.error_rate),
                percent(search.error_rate_with_all),
            ]
            for search in selection.searches
        ],
    )


def _subnets(summary: SubnetsSummary) -> Iterator[Block]:
    node = {"simulated field": "simulated node", "address plan": "block"}.get(
        summary.source, "node"
    )
    yield (
        f"{counted(summary.nodes, node)} in {counted(summary.subnets, 'subnet')} "
        f"under {counted(len(summary.controllers), 'controller')}"
        + (f", from the site's {summary.source}" if summary.gateway else "")
    )
    if summary.gateway:
        yield f"Outside addresses enter by {summary.gateway}."
    if summary.messages:  # In an address plan, a block stands for all its hosts.
        yield f"The largest subnet has {counted(summary.largest_subnet, 'node')}."
    yield f"The longest route has {counted(summary.longest_route, 'controller')}."
    if motion := summary.motion:
        yield (
            f"In {motion.clock.duration:,} s all subnets formed again "
            f"{counted(motion.periodic, 'time')}, and {counted(motion.lost_links, 'lost link')} "
            f"made {counted(motion.repairs, 'subnet')} form again."
        )
    if messages := summary.messages:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in messages.items())
        yield f"It took {counted(sum(messages.values()), 'control message')}: {kinds}."
    loads = summary.controllers.items()
    yield Table(
        ["controller", "subnets", f"{node.split()[-1]}s"],
        [[n, it.subnets, it.nodes] for n, it in loads],
    )


def _model(summary: ModelSummary) -> Iterator[Block]:
    article = "an" if summary.model.startswith(tuple("aeiou")) else "a"
    yield (
        f"{article} {summary.model} model of {counted(len(summary.members), 'member')}, from "
        f"{counted(summary.training_flows, 'flow')} ({summary.layout}) with "
        f"{counted(len(summary.features), 'feature')} and {len(summary.classes)} classes"
    )
    yield from _set_aside(summary.set_aside)
    yield from describe_training(summary)
    yield from map(_update, summary.updates)
    is_tested = summary.validation or summary.updates or ANOMALY in summary.classes
    yield from _cautions(summary)
    if is_tested:
        yield _false_alarms(summary)
    else:
        yield "Too few distinct flows to hold any out, so it has not been tested."
    if summary.validation:
        yield from describe_evaluation("Held out to stop training", summary.validation)
    if summary.cross_validation:
        yield from describe_evaluation("Cross-validated", summary.cross_validation)


def _update(update: Update) -> str:
    line = f"Recalibrated on {counted(update.flows, 'flow')} of {update.inputs}"
    if update.left_out:
        line += f", leaving out {update.left_out:,} unlabelled that it convicted"
    if update.false_alarms_before or update.false_alarms_after:
        line += (
            f"; false alarms among them went from {update.false_alarms_before:,} "
            f"to {update.false_alarms_after:,}"
        )
    return f"{line}."


def _cautions(summary: ModelSummary) -> Iterator[str]:
    if summary.giveaways:
        alone = listing((f"{name} ({percent(it)})" for name, it in summary.giveaways.items()), 4)
        yield (
            f"Caution: one feature alone nearly decides the label: {alone}. "
            "If that is a quirk of this data, its results will not hold elsewhere."
        )
    if summary.conflicts:
        yield (
            f"Caution: {summary.conflicts:,} flows are duplicates with conflicting labels: "
            "alike in every feature, but not in class."
        )


def _false_alarms(summary: ModelSummary) -> str:
    thresholds = ", ".join(f"{member.threshold:.6g}" for member in summary.members.values())
    expected = f"about {summary.false_alarms_per_million:,}"
    if not summary.false_alarms_per_million:  # The rule of three, for 95% confidence.
        expected = f"under {min(10**6, round(3e6 / summary.calibrated_on)):,}"
    rates = [it.detection_rate for it in summary.members.values() if it.detection_rate is not None]
    caught = (
        f" It catches {percent(min(rates))} of the attacks it was calibrated on." if rates else ""
    )
    return (
        f"At threshold {thresholds}, expect {expected} false alarms per million benign flows, "
        f"going by {summary.calibrated_on:,} of them.{caught}"
    )


def _verdicts(summary: VerdictsSummary, top: int) -> Iterator[Block]:
    yield from describe_incidents(summary, top)
    yield from describe_voters(summary, top)
    if summary.evaluation:
        yield from describe_evaluation("Against the labels", summary.evaluation)


def _shares(title: str, counts: dict[str, int], flows: int) -> Table:
    rows = [(name, count, percent(count / flows)) for name, count in counts.items()]
    return Table([title, "flows", "share"], rows)


def _set_aside(columns: dict[str, str]) -> Iterator[str]:
    for name, reason in columns.items():
        yield f"Set aside {name}, which is {reason}."


def _period(first: datetime | None, last: datetime | None) -> Iterator[str]:
    if first and last:
        yield f"Flows began {period(first, last)}."
