"""The part of a model's text report that tells how it was built."""

from collections.abc import Iterator

from idsctl.errors import listing
from idsctl.models.training_log import Backbone, Multiplications, Tuning
from idsctl.reports.summaries import ModelSummary
from idsctl.reports.text.formatting import Block, Table, counted, percent

_BEST_TRIALS = 5


def describe_training(summary: ModelSummary) -> Iterator[Block]:
    histories = {name: member.history for name, member in summary.members.items()}
    if summary.training == "own":
        flows = listing(f"{name} from {it.flows:,}" for name, it in summary.members.items())
        yield f"Each controller learned from its own flows alone: {flows}."
    if summary.training == "federated":
        yield "The controllers share one network, which they learned by averaging weights."
    if sequence := summary.sequence:
        yield (
            f"It also reads the first {counted(sequence.length, 'packet')} of each flow."
            if sequence.is_of_packets
            else f"It also reads the last {sequence.length} flows of each flow's source."
        )
    if backbone := next(iter(histories.values())).backbone:
        yield _backbone(backbone)
    if samples := [each.sample for each in histories.values() if each.sample]:
        yield f"There was room to learn from {max(samples):,} flows."
    if summary.tuning:
        yield from _tuning(summary.tuning)
    if counts := {name: it.multiplications for name, it in histories.items() if it.multiplications}:
        yield _multiplications(counts)


def _backbone(backbone: Backbone) -> str:
    return (
        f"Its {backbone.image_size} x {backbone.image_size} images pass through "
        f"{counted(backbone.block, 'block')} of {backbone.name}, which has "
        f"{backbone.architecture} weights."
    )


def _tuning(tuning: Tuning) -> Iterator[Block]:
    """The Pareto set, or else the best few trials, beside the first, which has the defaults."""
    trials = tuning.trials
    best = sorted(range(len(trials)), key=lambda number: trials[number].error)[:_BEST_TRIALS]
    yield (
        f"Tuned by {tuning.method} in {counted(len(trials), 'trial')}; "
        f"it has the knobs of trial {tuning.chosen + 1}."
        + (" That is the knee of this Pareto set:" if tuning.pareto else "")
    )
    cost = ["pruned multiplications"] if tuning.pareto else []
    yield Table(
        ["trial", "error", *cost, *trials[0].knobs],
        [
            [
                f"{number + 1} ({trials[number].move})",
                f"{trials[number].error:.3g}",
                *(trials[number].multiplications or 0 for _ in cost),
                *(f"{value:g}" for value in trials[number].knobs.values()),
            ]
            for number in tuning.pareto or dict.fromkeys([*best, 0])
        ],
    )


def _multiplications(members: dict[str, Multiplications]) -> Table:
    def row(name: str, count: Multiplications) -> list[str | int]:
        dense, sparse, run = (n + count.elsewhere for n in (count.dense, count.sparse, count.run))
        return [name, dense, sparse, run, percent(run / dense)]

    return Table(
        ["multiplications per flow", "dense", "pruned", "as run", "of dense"],
        [row(*member) for member in members.items()],
    )
