"""Verdicts against their labels: overall, class by class, and for each controller alone."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import Array, factorize
from idsctl.evaluation.metrics import Curves, Metrics, MetricsAccumulator, ratio
from idsctl.flows.labels import BENIGN


@dataclass(frozen=True)
class ClassMetrics:
    """The results for the flows of one true class."""

    flows: int
    flagged: int
    """The flows that were flagged as attacks, of whatever class."""
    precision: float | None
    """Like recall and F1, of predicting this very class. None if the model names no class."""
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class Evaluation:
    """How well verdicts match their labels. Field names are stored keys."""

    metrics: Metrics
    class_accuracy: float | None
    """The share of flows given exactly their label. None if model and labels share no attack."""
    classes: dict[str, ClassMetrics]
    confusion: dict[str, dict[str, int]]
    """Flows by label, then by predicted class."""
    controllers: dict[str, Metrics]
    """Each controller's own metrics, on the flows that it scored."""
    curves: Curves | None
    pooled: Metrics | None = None
    """In training: one model that learned from all the flows, in place of the vote."""


class Evaluator:
    """Accumulates an `Evaluation` from batches of verdicts."""

    def __init__(self) -> None:
        self._vote, self._pooled = MetricsAccumulator(), MetricsAccumulator()
        self._by_controller: defaultdict[str, MetricsAccumulator] = defaultdict(MetricsAccumulator)
        self._confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, verdicts: pa.RecordBatch) -> None:
        """Count the verdicts that have a label."""
        if verdicts["label"].null_count == len(verdicts):
            return
        verdicts, is_attack = _count_labelled(verdicts, self._vote)

        ballots = verdicts["ballots"].flatten()
        truth = is_attack[_array(pc.list_parent_indices(verdicts["ballots"]))]
        flagged, scores = _array(ballots.field("attack")), _array(ballots.field("score"))
        controllers, cast_by = factorize(ballots.field("controller"))
        for index, controller in enumerate(controllers):
            own = cast_by == index
            self._by_controller[controller].add(truth[own], flagged[own], scores[own])

        pairs = pc.value_counts(pc.binary_join_element_wise(*verdicts.columns[:2], "\n"))
        for pair in pairs.to_pylist():
            label, _, predicted = pair["values"].partition("\n")
            self._confusion[label][predicted] += pair["counts"]

    def add_pooled(self, verdicts: pa.RecordBatch) -> None:
        """Count the verdicts of the pooled model, for comparison with the vote."""
        _count_labelled(verdicts, self._pooled)

    def evaluation(self) -> Evaluation | None:
        """Return the evaluation so far, or None if no verdict had a label."""
        if not self._confusion:
            return None
        confusion, metrics = self._confusion, self._vote.metrics()
        pooled = self._pooled.metrics()
        labels = sorted(
            confusion, key=lambda name: (name != BENIGN, -confusion[name].total(), name)
        )
        predictions = sum(confusion.values(), Counter())
        names_attacks = any(predictions[label] for label in labels if label != BENIGN)

        def of_class(label: str) -> ClassMetrics:
            flows, right = confusion[label].total(), confusion[label][label]
            flagged = flows - confusion[label][BENIGN]
            if label != BENIGN and not names_attacks:
                return ClassMetrics(flows, flagged, None, None, None)
            f1 = 2 * right / (flows + predictions[label])
            return ClassMetrics(flows, flagged, ratio(right, predictions[label]), right / flows, f1)

        right = sum(confusion[label][label] for label in labels)
        return Evaluation(
            metrics=metrics,
            class_accuracy=right / metrics.flows if names_attacks else None,
            classes={label: of_class(label) for label in labels},
            confusion={label: dict(confusion[label].most_common()) for label in labels},
            controllers={
                name: self._by_controller[name].metrics() for name in sorted(self._by_controller)
            },
            curves=self._vote.curves(),
            pooled=pooled if pooled.flows else None,
        )


def _count_labelled(
    verdicts: pa.RecordBatch, accumulator: MetricsAccumulator
) -> tuple[pa.RecordBatch, Array]:
    """Count the verdicts that have a label. Return them, and which are truly attacks."""
    columns = ["label", "predicted", "attack", "score", "ballots"]
    verdicts = verdicts.select(columns).filter(pc.is_valid(verdicts["label"]))
    is_attack = _array(pc.not_equal(verdicts["label"], BENIGN))
    accumulator.add(is_attack, _array(verdicts["attack"]), _array(verdicts["score"]))
    return verdicts, is_attack


def _array(column: pa.Array) -> Array:
    values: Array = column.to_numpy(zero_copy_only=False)
    return values
