"""A model in words: how it was trained, and how well it did."""

from collections.abc import Iterator
from statistics import fmean, stdev

from idsctl.errors import listing
from idsctl.evaluation.metrics import Metrics
from idsctl.flows.labels import ANOMALY
from idsctl.models.model import Update
from idsctl.models.training_log import Backbone, Multiplications, Tuning
from idsctl.reports.model_summary import ModelSummary
from idsctl.reports.text.evaluation import describe_evaluation
from idsctl.reports.text.features import describe_excluded
from idsctl.reports.text.formatting import Block, Table, counted, decimal, percent

_BEST_TRIALS = 5
_TOP_FEATURES, _MIN_IMPORTANCE = 5, 0.01


def describe_model(summary: ModelSummary) -> Iterator[Block]:
    """Yield a line that says what the model is, then how it was trained and how well it did."""
    article = "an" if summary.model.startswith(tuple("aeiou")) else "a"
    controllers = f" for {len(summary.members)} controllers" if len(summary.members) > 1 else ""
    yield (
        f"{article} {summary.model} model{controllers}, trained on "
        f"{counted(summary.training_flows, 'flow')} ({summary.layout}) with "
        f"{counted(len(summary.features), 'feature')} and {len(summary.classes)} classes"
    )
    yield from describe_excluded(summary.set_aside)
    yield from _training(summary)
    yield from map(_update, summary.updates)
    yield from _importances(summary.importances)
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
    if summary.fold_metrics:
        yield _folds(summary.fold_metrics)


def _importances(shares: dict[str, float]) -> Iterator[str]:
    top = [f"{name} ({share:.0%})" for name, share in shares.items() if share >= _MIN_IMPORTANCE]
    if top:
        named = ", ".join(top[:_TOP_FEATURES])
        yield f"Most important features, by mean absolute attribution: {named}."


def _folds(folds: list[Metrics]) -> Table:
    """Each fold's figures, then their mean and sample standard deviation where they are defined."""
    figures = [
        (it.flows, it.errors, it.accuracy, it.detection_rate, it.false_alarm_rate, it.f1)
        for it in folds
    ]
    rows: list[list[str | int]] = [
        [str(number), flows, errors, *map(percent, rates), decimal(f1)]
        for number, (flows, errors, *rates, f1) in enumerate(figures, start=1)
    ]
    columns = [[it for it in column if it is not None] for column in zip(*figures, strict=True)]
    for title, statistic, fewest in (("mean", fmean, 1), ("standard deviation", stdev, 2)):
        found = [statistic(it) if len(it) >= fewest else None for it in columns]
        counts = (f"{it or 0:,.1f}" for it in found[:2])
        rows.append([title, *counts, *map(percent, found[2:-1]), decimal(found[-1])])
    header = ["fold", "flows", "errors", "accuracy", "detection rate", "false positive rate", "F1"]
    return Table(header, rows)


def _update(update: Update) -> str:
    line = f"Recalibrated on {counted(update.flows, 'flow')} of {update.inputs}"
    if update.left_out:
        line += f", leaving out {counted(update.left_out, 'unlabelled flow')} that it flagged"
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


def _training(summary: ModelSummary) -> Iterator[Block]:
    histories = {name: member.history for name, member in summary.members.items()}
    if summary.training == "own" and len(summary.members) > 1:
        flows = listing(f"{name} from {it.flows:,}" for name, it in summary.members.items())
        yield f"Each controller learned from its own flows alone: {flows}."
    if summary.training == "federated" and len(summary.members) > 1:
        yield "The controllers share one neural network, which they learned by averaging weights."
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
        f"it has the hyperparameters of trial {tuning.chosen + 1}."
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
