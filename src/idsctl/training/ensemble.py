"""Fitting a model: one member, or one for each controller, all on the same split of the rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.artifacts.detections import Voters, identity_of
from idsctl.detection.base import run_detectors
from idsctl.detection.model_detector import ModelDetector
from idsctl.errors import TrainingError
from idsctl.evaluation.evaluator import Evaluation, Evaluator
from idsctl.evaluation.splits import VALIDATION_SHARE, GroupSplit, ValidationSplit, make_splitter
from idsctl.features.compressed_table import CompressedTable
from idsctl.features.dataset import Dataset, EncodedDataset
from idsctl.features.encoding import Encoding
from idsctl.models.base import FitContext
from idsctl.models.feature_profile import FeatureProfile, profile_sample
from idsctl.models.model import Member, Model, SelectionLeakage
from idsctl.topology.router import Router
from idsctl.training import leakage as cautions
from idsctl.training.config import TrainConfig
from idsctl.training.executor import FitExecutor
from idsctl.training.members import fit_members, shortfall
from idsctl.training.tuning.search import tune
from idsctl.voting.verdicts import VoteCounter

_ANOMALY_FOLDS = 4


@dataclass(frozen=True)
class Ensemble:
    model: Model
    pooled: Member
    """One that learned from all the flows, to set beside the vote. It is not stored."""

    def examine(self, flows: CompressedTable, jobs: int) -> "ValidationResult":
        """Through the stored form and the runtime."""

        def detections(model: Model) -> list[pa.RecordBatch]:
            detector = ModelDetector(model, flows.schema, model.origin, jobs)
            return [*run_detectors([detector], flows.batches(flows.schema.names), [])]

        alone = replace(self.model, members=[self.pooled], partition=None)
        has_several = len(self.model.members) > 1
        return ValidationResult(detections(self.model), detections(alone) if has_several else [])


class ValidationResult(NamedTuple):
    detections: list[pa.RecordBatch]
    pooled: list[pa.RecordBatch]


def evaluate(examinations: Iterable[ValidationResult]) -> Evaluation | None:
    scorecard, vote = Evaluator(), VoteCounter(Voters()).vote
    for each in examinations:
        for detections in each.detections:
            scorecard.add(vote(detections))
        for detections in each.pooled:
            scorecard.add_pooled(vote(detections))
    return scorecard.evaluation()


def train(dataset: Dataset, plan: TrainConfig, executor: FitExecutor) -> Ensemble:
    if not plan.kind.needs_attacks:
        dataset = dataset.filter(dataset.classes()[1] == 0)
    names, classes = plan.classes(dataset)
    if needed := shortfall(classes, plan.kind):
        raise TrainingError(f"{dataset.name}: too few flows to learn from; {needed}")
    split = make_splitter(dataset, classes)
    own = ValidationSplit(split, plan.settings.seed)
    validation, leakage = _validation_split(dataset, classes, own, plan)
    held_sets = _held_out(validation, plan)

    features, sequence = plan.features(dataset), plan.sequence(dataset)
    flows, selected = dataset.flows, plan.selected(dataset)
    encoding = Encoding.fit(flows.filter(~np.all(held_sets, axis=0)), features, sequence)
    rows = EncodedDataset(flows, encoding, classes)
    usual = _usual(rows)
    task = FitContext(
        training=rows,
        held_out=rows,
        class_count=len(names),
        features=features,
        nominal=encoding.categories,
        usual=np.array([each.value for each in usual]),
        selected=[features.index(feature) for feature in next(iter(selected.values()))],
        sequence=sequence,
        settings=plan.settings,
        fetched=plan.fetched,
    )
    tuning = None
    if plan.settings.tune:  # The other members take what suits the first.
        tuning = tune(_for_tuning(task, validation, held_sets[0], dataset.name), executor)
        task = replace(task, tuned=tuning.trials[tuning.chosen].knobs)
    members, pooled = fit_members(task, selected, held_sets, _ends(dataset, plan), executor)

    groups = split if isinstance(split, GroupSplit) else GroupSplit.of(flows, features, classes)
    model = Model(
        model=plan.settings.model,
        features=features,
        categories=encoding.categories,
        classes=names,
        origin=dataset.origin,
        set_aside=dataset.set_aside,
        training_flows=pooled.kept.flows,
        members=[member.kept for member in members],
        partition=plan.partition,
        usual=usual,
        training=plan.settings.training,
        sequence=sequence,
        tuning=tuning,
        giveaways=cautions.giveaways(rows, features),
        conflicts=cautions.conflicts(groups, classes),
        selection_leakage=leakage,
    )
    if plan.kind.needs_attacks:  # Otherwise its false alarms are its budget, and it has no misses.
        tried = Ensemble(replace(model, members=[each.tried for each in members]), pooled.tried)
        examination = tried.examine(flows.filter(held_sets[0]), executor.jobs)
        model = replace(model, validation=evaluate([examination]))
    return Ensemble(model, pooled.kept)


def _ends(dataset: Dataset, plan: TrainConfig) -> Array | None:
    if plan.partition is None or plan.settings.training == "all":
        return None
    router, flows = Router(plan.partition), dataset.flows
    return np.vstack([router.ends(identity_of(each)) for each in flows.batches(flows.schema.names)])


def _validation_split(
    dataset: Dataset, classes: Array, own: ValidationSplit, plan: TrainConfig
) -> tuple[ValidationSplit, SelectionLeakage]:
    """Prefer the rows that `select` reserved, whatever the seed and the classes to learn."""
    if plan.selection is None:
        return own, "none"

    def sides(split: ValidationSplit) -> set[bool]:
        return {*np.unique(classes[split.held_out()] > 0)}

    reservation = plan.selection.reserved if plan.kind.needs_attacks else None
    reserved = reservation.find(dataset) if reservation else None
    # Attacks that are each too rare to reserve can be enough for a binary model to validate on.
    if reserved and sides(reserved) >= sides(own):
        return reserved, "folds"
    return own, "possible"


def _held_out(validation: ValidationSplit, plan: TrainConfig) -> list[Array]:
    """A tenth of each class that can spare one. A rare false alarm takes all the rows to measure,
    so a model of normal traffic, which is quick to fit, is tried on each quarter in turn."""
    if plan.kind.needs_attacks:
        return [validation.held_out()]
    folds = validation.split.folds(_ANOMALY_FOLDS, validation.seed)
    return [folds == fold for fold in range(_ANOMALY_FOLDS)]


def _for_tuning(
    task: FitContext, validation: ValidationSplit, held: Array, name: str
) -> FitContext:
    """Trials are judged on a second tenth, so that the first can still calibrate and validate."""
    both = validation.held_out(2 * VALIDATION_SHARE)
    rows = task.training
    if len(np.unique(rows.classes[both & ~held] > 0)) < 2:
        raise TrainingError(f"{name}: too few distinct flows to judge trials by; leave out --tune")
    return replace(task, training=rows.filter(~both), held_out=rows.filter(both & ~held))


def _usual(rows: EncodedDataset) -> list[FeatureProfile]:
    benign = profile_sample(rows.classes == 0)
    extremes = np.vstack([(each.min(axis=0), each.max(axis=0)) for each in rows.pieces()])
    columns = zip(rows.encoding.features, rows.features(benign).T, extremes.T, strict=False)
    return [
        FeatureProfile.of(own, every, name in rows.encoding.categories)
        for name, own, every in columns
    ]
