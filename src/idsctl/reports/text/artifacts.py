"""Flows, features, subnets and models in words."""

from collections.abc import Iterator

from idsctl.errors import listing
from idsctl.feature_selection.result import Selection
from idsctl.flows.labels import ANOMALY
from idsctl.models.model import Update
from idsctl.reports.summaries import (
    FlowsSummary,
    ModelSummary,
    SubnetsSummary,
)
from idsctl.reports.text.evaluation import describe_evaluation
from idsctl.reports.text.formatting import Block, Table, counted, percent
from idsctl.reports.text.models import describe_training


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
    if selection.reserved is None:
        yield "No flows were reserved for `train` to validate on; run `idsctl select` again."
    elif flows := selection.reserved.flows:
        yield f"Reserved {counted(flows, 'flow')}, unseen, for `train` to validate on."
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
    yield from _cautions(summary)
    validation = summary.validation
    if not (validation or summary.updates or ANOMALY in summary.classes):
        yield "Too few distinct flows to hold any out, so it has not been validated."
    elif validation and validation.metrics.false_alarm_rate is None:
        yield "Too few distinct benign flows to hold any out, so false alarms are not measured."
    else:
        yield _false_alarms(summary)
    if validation:
        yield from describe_evaluation("Held out for validation", validation)
        yield (
            "The validation flows also stopped training and set the threshold, so expect more "
            "errors on new traffic. To measure them, run `idsctl detect` on other labelled flows."
        )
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
        f"going by the {summary.calibrated_on:,} benign validation flows that set it.{caught}"
    )


def _shares(title: str, counts: dict[str, int], flows: int) -> Table:
    rows = [(name, count, percent(count / flows)) for name, count in counts.items()]
    return Table([title, "flows", "share"], rows)


def _set_aside(columns: dict[str, str]) -> Iterator[str]:
    for name, reason in columns.items():
        yield f"Set aside {name}, which is {reason}."
