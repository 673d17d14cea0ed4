"""How the controllers voted, in words."""

from collections.abc import Iterator

from idsctl.reports.summaries import VerdictsSummary
from idsctl.reports.text.formatting import Block, Table, counted


def describe_voters(summary: VerdictsSummary, most: int) -> Iterator[Block]:
    """Say where the controllers disagreed or were absent. Of a single one there is nothing."""
    voters = summary.voters
    if summary.split_votes:
        yield f"The controllers disagreed on {counted(summary.split_votes, 'flow')}."
    for name, record in voters.items():
        if not record.votes:
            yield f"Caution: {name} cast no vote at all."
        if record.keeps_disagreeing:
            yield f"Caution: {name} keeps disagreeing with the others; check its sensor and model."
    if summary.split_votes or any(record.absent for record in voters.values()):
        yield Table(
            ["controller", "votes", "absent", "outvoted alarms", "missed alarms"],
            [[name, it.votes, it.absent, it.lone_alarms, it.misses] for name, it in voters.items()],
        )
    if summary.overruled:
        yield (
            f"A confident minority saw attacks in {counted(summary.overruled_flows, 'flow')} "
            "that the vote did not flag:"
        )
        yield Table(
            ["seen by", "as", "source", "destination", "flows"],
            [
                [it.controller, it.predicted, it.src_ip or "?", it.dst_ip or "?", it.flows]
                for it in summary.overruled[:most]
            ],
            text_columns=4,
        )
