"""The summary of a model, from which every report format describes it."""

from dataclasses import dataclass

from idsctl.evaluation.evaluator import Evaluation
from idsctl.evaluation.metrics import Metrics
from idsctl.features.sequences import Sequence
from idsctl.models.model import Model, SelectionLeakage, Update
from idsctl.models.registry import Training
from idsctl.models.training_log import TrainingLog, Tuning


@dataclass(frozen=True)
class MemberSummary:
    """One controller's part of a model. Field names are JSON keys."""

    selected: list[str]
    flows: int
    threshold: float
    detection_rate: float | None
    """The share of the attacks that it was calibrated on which it flags."""
    history: TrainingLog


@dataclass(frozen=True)
class ModelSummary:
    """What a report says of a model. Field names are JSON keys; `Model` documents most of them."""

    model: str
    features: list[str]
    set_aside: dict[str, str]
    classes: list[str]
    layout: str
    profile: str | None
    training_flows: int
    training: Training
    sequence: Sequence | None
    tuning: Tuning | None
    members: dict[str, MemberSummary]
    false_alarms_per_million: int
    """How many of a million benign flows a member can be expected to flag."""
    calibrated_on: int
    giveaways: dict[str, float]
    conflicts: int
    updates: list[Update]
    validation: Evaluation | None
    cross_validation: Evaluation | None
    selection_leakage: SelectionLeakage
    importances: dict[str, float]
    fold_metrics: list[Metrics]


def summarise_model(model: Model) -> ModelSummary:
    """Return a model's summary, which leaves out its learned parameters."""
    rates = [member.calibration.false_alarm_rate(member.threshold) for member in model.members]
    return ModelSummary(
        model=model.model,
        features=model.features,
        set_aside=model.set_aside,
        classes=model.classes,
        layout=model.origin.layout,
        profile=model.origin.profile,
        training_flows=model.training_flows,
        training=model.training,
        sequence=model.sequence,
        tuning=model.tuning,
        members={
            member.controller: MemberSummary(
                member.selected,
                member.flows,
                member.threshold,
                member.calibration.detection_rate(member.threshold),
                member.history,
            )
            for member in model.members
        },
        false_alarms_per_million=round(1e6 * sum(rates) / len(rates)),
        calibrated_on=model.calibrated_on,
        giveaways=model.giveaways,
        conflicts=model.conflicts,
        updates=model.updates,
        validation=model.validation,
        cross_validation=model.cross_validation,
        selection_leakage=model.selection_leakage,
        importances=model.importances,
        fold_metrics=model.fold_metrics,
    )
