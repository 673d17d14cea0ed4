"""Training a model: one member, or one for each controller, all on the same split of the rows.

`train` splits and encodes a `Dataset`, and gives each member's fit a `FitContext`. The kind of
model returns a `FitResult`, which becomes a `Member` once it has a threshold. The members make a
`Model`.
"""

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
from idsctl.models.importance import feature_importances
from idsctl.models.model import Member, Model, SelectionLeakage
from idsctl.topology.router import Router
from idsctl.training.config import TrainConfig
from idsctl.training.executor import FitExecutor
from idsctl.training.leakage import label_conflicts, leaky_features
from idsctl.training.members import fit_members, unmet_requirement
from idsctl.training.tuning.search import tune
from idsctl.voting.verdicts import VoteCounter

_ANOMALY_FOLDS = 4
_SAMPLED_ROWS = 10_000
"""Of benign flows and of attacks, for finding leaky features and importances."""


@dataclass(frozen=True)
class Ensemble:
    """A model, and the pooled member that its controllers' vote is compared with."""

    model: Model
    pooled: Member
    """A member that learned from all the flows. It is not stored."""

    def validate(self, flows: CompressedTable, jobs: int) -> "ValidationResult":
        """Score flows as `detect` would: through the stored form and the runtime."""

        def detections(model: Model) -> list[pa.RecordBatch]:
            detector = ModelDetector(model, flows.schema, model.origin, jobs)
            return [*run_detectors([detector], flows.batches(flows.schema.names), [])]

        alone = replace(self.model, members=[self.pooled], partition=None)
        has_several = len(self.model.members) > 1
        return ValidationResult(detections(self.model), detections(alone) if has_several else [])


class ValidationResult(NamedTuple):
    """The detections of some held-out flows: the model's, and any of its pooled member."""

    detections: list[pa.RecordBatch]
    pooled: list[pa.RecordBatch]


def evaluate(results: Iterable[ValidationResult]) -> Evaluation | None:
    """Vote on the detections, and evaluate the verdicts. Return None if no flow has a label."""
    evaluator, vote = Evaluator(), VoteCounter(Voters()).vote
    for each in results:
        for detections in each.detections:
            evaluator.add(vote(detections))
        for detections in each.pooled:
            evaluator.add_pooled(vote(detections))
    return evaluator.evaluation()


def train(dataset: Dataset, config: TrainConfig, executor: FitExecutor) -> Ensemble:
    """Split the flows, tune if asked, fit the members, and validate them on the held-out rows."""
    if not config.kind.needs_attacks:
        dataset = dataset.filter(dataset.classes()[1] == 0)
    names, classes = config.classes(dataset)
    if needed := unmet_requirement(classes, config.kind):
        raise TrainingError(f"{dataset.name}: too few flows to learn from; {needed}")
    split = make_splitter(dataset, classes)
    own = ValidationSplit(split, config.settings.seed)
    validation, leakage = _validation_split(dataset, classes, own, config)
    held_out_masks = _held_out_masks(validation, config)

    features, sequence = config.features(dataset), config.sequence(dataset)
    flows, selected = dataset.flows, config.selected(dataset)
    encoding = Encoding.fit(flows.filter(~np.all(held_out_masks, axis=0)), features, sequence)
    rows = EncodedDataset(flows, encoding, classes)
    profiles, samples = _profile(rows)
    context = FitContext(
        training=rows,
        held_out=rows,
        class_count=len(names),
        features=features,
        categorical=encoding.categories,
        reference=np.array([each.value for each in profiles]),
        selected=[features.index(feature) for feature in next(iter(selected.values()))],
        sequence=sequence,
        settings=config.settings,
        pretrained=config.pretrained,
    )
    tuning = None
    if config.settings.tune:  # The other members take what suits the first.
        for_trials = _tuning_context(context, validation, held_out_masks[0], dataset.name)
        tuning = tune(for_trials, executor)
        context = replace(context, hyperparameters=tuning.trials[tuning.chosen].knobs)
    controllers = _controllers_of_ends(dataset, config)
    members, pooled = fit_members(context, selected, held_out_masks, controllers, executor)

    groups = split if isinstance(split, GroupSplit) else GroupSplit.of(flows, features, classes)
    scorers = (each.final.predictor.scorer(len(features), len(names)) for each in members)
    model = Model(
        model=config.settings.model,
        features=features,
        categories=encoding.categories,
        classes=names,
        origin=dataset.origin,
        set_aside=dataset.excluded,
        training_flows=pooled.final.flows,
        members=[member.final for member in members],
        partition=config.partition,
        usual=profiles,
        training=config.settings.training,
        sequence=sequence,
        tuning=tuning,
        giveaways=leaky_features(*samples, features),
        conflicts=label_conflicts(groups, classes),
        selection_leakage=leakage,
        importances=feature_importances(scorers, samples, features),
    )
    # A novelty detector has no attacks to miss, and its threshold fixes its false positive rate.
    if config.kind.needs_attacks:
        before_refit = replace(model, members=[each.validated for each in members])
        held_out = flows.filter(held_out_masks[0])
        result = Ensemble(before_refit, pooled.validated).validate(held_out, executor.jobs)
        model = replace(model, validation=evaluate([result]))
    return Ensemble(model, pooled.final)


def _controllers_of_ends(dataset: Dataset, config: TrainConfig) -> Array | None:
    if config.partition is None or config.settings.training == "all":
        return None
    router, flows = Router(config.partition), dataset.flows
    return np.vstack([router.ends(identity_of(each)) for each in flows.batches(flows.schema.names)])


def _validation_split(
    dataset: Dataset, classes: Array, own: ValidationSplit, config: TrainConfig
) -> tuple[ValidationSplit, SelectionLeakage]:
    """Prefer the rows that `select` reserved, whatever the seed and the classes to learn."""
    if config.selection is None:
        return own, "none"

    def sides(split: ValidationSplit) -> set[bool]:
        return {*np.unique(classes[split.held_out()] > 0)}

    reservation = config.selection.reserved if config.kind.needs_attacks else None
    reserved = reservation.find(dataset) if reservation else None
    # Attacks that are each too rare to reserve can be enough for a binary model to validate on.
    if reserved and sides(reserved) >= sides(own):
        return reserved, "folds"
    return own, "possible"


def _held_out_masks(validation: ValidationSplit, config: TrainConfig) -> list[Array]:
    """Mark a tenth of each class that is large enough.

    A rare false positive takes all the rows to measure. So a model of normal traffic, which is
    quick to fit, is validated on each quarter in turn.
    """
    if config.kind.needs_attacks:
        return [validation.held_out()]
    folds = validation.split.folds(_ANOMALY_FOLDS, validation.seed)
    return [folds == fold for fold in range(_ANOMALY_FOLDS)]


def _tuning_context(
    context: FitContext, validation: ValidationSplit, held: Array, name: str
) -> FitContext:
    """Trials are scored on a second tenth, so that the first can still calibrate and validate."""
    both = validation.held_out(2 * VALIDATION_SHARE)
    rows = context.training
    if len(np.unique(rows.classes[both & ~held] > 0)) < 2:
        raise TrainingError(
            f"{name}: too few distinct flows to compare trials on; leave out --tune"
        )
    return replace(context, training=rows.filter(~both), held_out=rows.filter(both & ~held))


def _profile(rows: EncodedDataset) -> tuple[list[FeatureProfile], tuple[Array, Array]]:
    """Return each feature's profile, and encoded samples of the benign flows and the attacks."""
    benign = rows.features(profile_sample(rows.classes == 0))
    extremes = np.vstack([(each.min(axis=0), each.max(axis=0)) for each in rows.pieces()])
    profiles = [
        FeatureProfile.of(own, ends, name in rows.encoding.categories)
        for name, own, ends in zip(rows.encoding.features, benign.T, extremes.T, strict=False)
    ]
    random, is_benign = np.random.default_rng(0), rows.classes == 0
    random.permutation(np.count_nonzero(is_benign))  # Skip the draw that `profile_sample` made.
    drawn = random.permutation(np.flatnonzero(~is_benign))
    attacks = rows.features(drawn[:_SAMPLED_ROWS]) if len(drawn) else benign[:0].copy()
    return profiles, (benign[:_SAMPLED_ROWS].copy(), attacks)
