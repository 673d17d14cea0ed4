"""Fitting the members of a model: on all the flows, each on its own, or as a federation."""

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import NamedTuple, Self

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

FEWEST_FLOWS = 10
ANOMALY_BUDGET = 0.001
"""The false-alarm rate of a model that has no attacks to weigh its errors against."""


@dataclass(frozen=True)
class Trained:
    kept: Member
    tried: Member
    """As it was before any fit on the held-out rows, so that those can judge it."""

    def named(self, controller: str) -> Self:
        return type(self)(*(replace(it, controller=controller) for it in (self.kept, self.tried)))


class _Order(NamedTuple):
    """One fit."""

    name: str
    selected: list[str]
    number: int = 0
    """Added to the seed."""
    own: Array | None = None
    """The rows to learn from, if not all."""
    ends: Array | None = None
    """Given for a federation."""


def fit_members(
    task: FitContext,
    selected: dict[str, list[str]],
    held_sets: list[Array],
    ends: Array | None,
    executor: FitExecutor,
) -> tuple[list[Trained], Trained]:
    """Return the members, and one that learned from all the flows in one place.

    `ends` has the controllers of each flow's source and destination, unless all learn from all.
    """

    def fitted(*orders: _Order) -> list[Trained]:
        fit = partial(_fit, task, held_sets)
        return (
            [*executor.map(fit, [*orders], "members")] if orders[1:] else [fit(orders[0], executor)]
        )

    orders = [_Order(*member, number) for number, member in enumerate(selected.items())]
    if ends is None:
        members = fitted(*orders)
        return members, members[0]

    shared = [name for name in task.features if any(name in own for own in selected.values())]
    pooling = _Order("a pooled model", shared)
    if task.settings.training == "federated":
        federation, pooled = fitted(_Order("the federation", shared, ends=ends), pooling)
        return [*map(federation.named, selected)], pooled
    owned = [(ends == order.number).any(axis=1) for order in orders]
    for name, own in zip(selected, owned, strict=True):
        _check_own(name, task, own & ~np.all(held_sets, axis=0))
    *members, pooled = fitted(*(it._replace(own=owned[it.number]) for it in orders), pooling)
    return members, pooled


def default_threshold(calibration: Calibration, kind: ModelKind) -> float:
    return calibration.fewest_errors() if kind.needs_attacks else calibration.within(ANOMALY_BUDGET)


def shortfall(classes: Array, kind: ModelKind) -> str | None:
    """What it would take to learn from flows of these classes, if they will not do."""
    if len(classes) >= FEWEST_FLOWS and len(np.unique(classes > 0)) > kind.needs_attacks:
        return None
    both = "with both benign flows and attacks among them"
    return f"it takes {FEWEST_FLOWS}, {both if kind.needs_attacks else 'benign or unlabelled'}"


def _check_own(name: str, task: FitContext, own: Array) -> None:
    classes = task.training.classes[own]
    if needed := shortfall(classes, MODELS[task.settings.model]):
        raise TrainingError(
            f"{name} has {len(classes):,} flows of its own to learn from, {(classes > 0).sum():,} "
            f"of them attacks, and {needed}; use --training all, or federated"
        )


def _fit(task: FitContext, held_sets: list[Array], order: _Order, executor: FitExecutor) -> Trained:
    """Fit without some rows, calibrate on those, and fit again on all if it pays."""
    rows = replace(task.training, ends=order.ends)
    if order.own is not None:
        rows, held_sets = rows.filter(order.own), [held[order.own] for held in held_sets]
    task = replace(
        task,
        training=rows,
        selected=[task.features.index(feature) for feature in order.selected],
        settings=replace(task.settings, seed=task.settings.seed + order.number),
    )
    last, predictor, calibration = _try_out(
        executor.given(task, f"Training {order.name}"), held_sets
    )
    threshold, flows = default_threshold(calibration, executor.kind), int((~held_sets[-1]).sum())
    tried = Member(
        order.name, order.selected, predictor, threshold, calibration, last.history, flows
    )
    if not (last.again and held_sets[-1].any()):
        return Trained(tried, tried)
    return Trained(replace(tried, predictor=last.again(rows), flows=len(rows)), tried)


def _try_out(task: FitContext, held_sets: list[Array]) -> tuple[FitResult, Predictor, Calibration]:
    """Return the last fit, and how each fit scored the rows that it was not given."""
    kind, rows = MODELS[task.settings.model], task.training
    benign, attacks = histogram(np.zeros(0)), histogram(np.zeros(0))
    for held in held_sets:
        if held.all():  # A controller's own flows may all lie in one period.
            held = ~held
        # Where no benign flow can be spared, the training rows have to stand in.
        held_out = rows.filter(held) if (rows.classes[held] == 0).any() else rows
        own = replace(task, training=rows.filter(~held), held_out=held_out)
        fitted: FitResult = import_module(kind.module).fit(own)
        predictor = fitted.predictor()
        scorer = predictor.scorer(len(task.features), task.class_count)
        scores = scores_of(scorer, held_out, kind, task.settings.jobs)
        benign += histogram(scores[held_out.classes == 0])
        attacks += histogram(scores[held_out.classes > 0])
    return fitted, predictor, Calibration.of(benign, attacks)
