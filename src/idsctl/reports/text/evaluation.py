"""The part of a report that sets results against labels."""

from collections.abc import Iterator

from idsctl.evaluation.evaluator import Evaluation
from idsctl.evaluation.metrics import Metrics
from idsctl.reports.text.formatting import Block, Table, counted, decimal, percent


def describe_evaluation(title: str, evaluation: Evaluation) -> Iterator[Block]:
    """Give the errors, the confusion counts, and the metrics by controller and by class."""
    metrics, named = evaluation.metrics, evaluation.class_accuracy
    yield (
        f"{title}: {counted(metrics.errors, 'error')} in {counted(metrics.flows, 'flow')}, "
        f"{percent(metrics.accuracy)} right"
        + ("." if named is None else f"; {percent(named)} given the right class.")
    )
    if metrics.recall is None:
        yield "None of these flows is an attack, so misses are not measured."
    yield Table(
        ["", "called benign", "called attack"],
        [
            ["is benign", metrics.true_negatives, metrics.false_positives],
            ["is attack", metrics.false_negatives, metrics.true_positives],
        ],
    )

    scorers = evaluation.controllers
    if len(scorers) > 1:
        pooled = {"one pooled model": evaluation.pooled} if evaluation.pooled else {}
        scorers = {"vote": metrics} | pooled | {f"{name} alone": it for name, it in scorers.items()}
    columns = {name: _measures(own) for name, own in scorers.items()}
    yield Table(["", *_measures(metrics)], [[name, *it.values()] for name, it in columns.items()])

    shown = 3 if named is None else 6
    rows = [
        (name, it.flows, it.flagged, percent(it.precision), percent(it.recall), decimal(it.f1))
        for name, it in evaluation.classes.items()
    ]
    header = ["class", "flows", "flagged", "precision", "recall", "F1"]
    yield Table(header[:shown], [row[:shown] for row in rows])


def _measures(metrics: Metrics) -> dict[str, str | int]:
    return {
        "errors": metrics.errors,
        "accuracy": percent(metrics.accuracy),
        "precision": percent(metrics.precision),
        "recall": percent(metrics.recall),
        "FPR": percent(metrics.false_alarm_rate),
        "F1": decimal(metrics.f1),
        "MCC": decimal(metrics.mcc),
        "AUROC": decimal(metrics.roc_auc),
        "AUPRC": decimal(metrics.pr_auc),
    }
