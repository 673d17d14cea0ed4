"""Flows, features, subnets and models in words."""

from collections.abc import Iterator

from idsctl.feature_selection.result import Selection
from idsctl.reports.model_summary import ModelSummary
from idsctl.reports.summaries import (
    FlowsSummary,
    SubnetsSummary,
)
from idsctl.reports.text.features import describe_selection
from idsctl.reports.text.formatting import Block, Table, counted, percent
from idsctl.reports.text.models import describe_model


def describe(summary: FlowsSummary | Selection | SubnetsSummary | ModelSummary) -> Iterator[Block]:
    """Yield a line with the answer, then the details."""
    match summary:
        case FlowsSummary():
            return _flows(summary)
        case Selection():
            return describe_selection(summary)
        case SubnetsSummary():
            return _subnets(summary)
        case ModelSummary():
            return describe_model(summary)


def _flows(summary: FlowsSummary) -> Iterator[Block]:
    yield f"{counted(summary.flows, 'flow')} with {len(summary.columns)} columns ({summary.layout})"
    classes = summary.classes | ({"(no label)": summary.unlabelled} if summary.unlabelled else {})
    if summary.classes:
        yield _shares("class", classes, summary.flows)
    elif summary.flows:
        yield "No flow has a label."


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


def _shares(title: str, counts: dict[str, int], flows: int) -> Table:
    rows = [(name, count, percent(count / flows)) for name, count in counts.items()]
    return Table([title, "flows", "share"], rows)
