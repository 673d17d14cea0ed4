"""Fitting the members of a model: on all the flows, each on its own, or as a federation."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.detection.model_detector import scores_of
from idsctl.errors import TrainingError
from idsctl.models.base import FitContext, FitResult
from idsctl.models.model import Member
from idsctl.models.predictors import Predictor
from idsctl.models.registry import MODELS, ModelKind
from idsctl.models.thresholds import Calibration, histogram
from idsctl.training.executor import FitExecutor

MIN_FLOWS = 10
DEFAULT_ANOMALY_FPR = 0.001
"""The false positive rate of a model that has no attacks to weigh its errors against."""


class FittedMember(NamedTuple):
    """A member as it is stored, and as it is validated."""

    final: Member
    validated: Member
    """The member before any refit on the held-out rows, so that those can measure it."""

    def named(self, controller: str) -> "FittedMember":
        """Return a copy for another controller."""
        final, validated = (replace(it, controller=controller) for it in self)
        return FittedMember(final, validated)


class _FitJob(NamedTuple):
    """What distinguishes one member's fit from the others'."""

    name: str
    selected: list[str]
    number: int = 0
    """Added to the seed."""
    own: Array | None = None
    """The rows to learn from, if not all."""
    controllers: Array | None = None
    """As `EncodedDataset.controllers`, for federated training."""


def fit_members(
    context: FitContext,
    selected: dict[str, list[str]],
    held_out_masks: list[Array],
    controllers: Array | None,
    executor: FitExecutor,
) -> tuple[list[FittedMember], FittedMember]:
    """Return the members, and a pooled one that learned from all the flows in one place.

    `controllers` has those of each flow's source and destination, unless all learn from all.
    """

    def fitted(*jobs: _FitJob) -> list[FittedMember]:
        fit = partial(_fit, context, held_out_masks)
        return [*executor.map(fit, [*jobs], "fits")] if jobs[1:] else [fit(jobs[0], executor)]

    jobs = [_FitJob(*member, number) for number, member in enumerate(selected.items())]
    if controllers is None:
        members = fitted(*jobs)
        return members, members[0]

    shared = [name for name in context.features if any(name in own for own in selected.values())]
    pooled_job = _FitJob("a pooled model", shared)
    if context.settings.training == "federated":
        federated_job = _FitJob("the federation", shared, controllers=controllers)
        federation, pooled = fitted(federated_job, pooled_job)
        return [*map(federation.named, selected)], pooled
    owned = [(controllers == job.number).any(axis=1) for job in jobs]
    for name, own in zip(selected, owned, strict=True):
        _check_own_flows(name, context, own & ~np.all(held_out_masks, axis=0))
    *members, pooled = fitted(*(it._replace(own=owned[it.number]) for it in jobs), pooled_job)
    return members, pooled


def default_threshold(calibration: Calibration, kind: ModelKind) -> float:
    """Return the threshold of fewest errors or, for a novelty detector, of a fixed FPR."""
    if kind.needs_attacks:
        return calibration.threshold_of_fewest_errors()
    return calibration.threshold_at_fpr(DEFAULT_ANOMALY_FPR)


def unmet_requirement(classes: Array, kind: ModelKind) -> str | None:
    """Say what it would take to learn from flows of these classes, or None if they will do."""
    if len(classes) >= MIN_FLOWS and len(np.unique(classes > 0)) > kind.needs_attacks:
        return None
    both = "with both benign flows and attacks among them"
    return f"it takes {MIN_FLOWS}, {both if kind.needs_attacks else 'benign or unlabelled'}"


def _check_own_flows(name: str, context: FitContext, own: Array) -> None:
    classes = context.training.classes[own]
    if needed := unmet_requirement(classes, MODELS[context.settings.model]):
        raise TrainingError(
            f"{name} has {len(classes):,} flows of its own to learn from, {(classes > 0).sum():,} "
            f"of them attacks, and {needed}; use --training all, or federated"
        )


def _fit(
    context: FitContext, held_out_masks: list[Array], job: _FitJob, executor: FitExecutor
) -> FittedMember:
    """Fit without some rows, calibrate on those, and fit again on all if it pays."""
    rows = replace(context.training, controllers=job.controllers)
    if job.own is not None:
        rows, held_out_masks = rows.filter(job.own), [held[job.own] for held in held_out_masks]
    context = replace(
        context,
        training=rows,
        selected=[context.features.index(feature) for feature in job.selected],
        settings=replace(context.settings, seed=context.settings.seed + job.number),
    )
    last, predictor, calibration = _fit_and_calibrate(
        executor.configure(context, f"Training {job.name}"), held_out_masks
    )
    threshold = default_threshold(calibration, executor.kind)
    flows = int((~held_out_masks[-1]).sum())
    validated = Member(job.name, job.selected, predictor, threshold, calibration, last.log, flows)
    if not (last.refit and held_out_masks[-1].any()):
        return FittedMember(validated, validated)
    return FittedMember(replace(validated, predictor=last.refit(rows), flows=len(rows)), validated)


def _fit_and_calibrate(
    context: FitContext, held_out_masks: list[Array]
) -> tuple[FitResult, Predictor, Calibration]:
    """Return the last fit, and how each fit scored the rows that it was not given."""
    kind, rows = MODELS[context.settings.model], context.training
    benign, attacks = histogram(np.zeros(0)), histogram(np.zeros(0))
    for held in held_out_masks:
        if held.all():  # A controller's own flows may all lie in one period.
            held = ~held
        # Where no benign flow can be held out, the training rows have to stand in.
        held_out = rows.filter(held) if (rows.classes[held] == 0).any() else rows
        own = replace(context, training=rows.filter(~held), held_out=held_out)
        fitted: FitResult = import_module(kind.module).fit(own)
        predictor = fitted.export()
        scorer = predictor.scorer(len(context.features), context.class_count)
        scores = scores_of(scorer, held_out, kind, context.settings.jobs)
        benign += histogram(scores[held_out.classes == 0])
        attacks += histogram(scores[held_out.classes > 0])
    return fitted, predictor, Calibration.of(benign, attacks)
