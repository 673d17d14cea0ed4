"""Fitting the members of a model: on all the flows, each on its own, or as a federation."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Self

import numpy as np

from idsctl.arrays import Array
from idsctl.detection.scoring import scores_of
from idsctl.errors import TrainingError
from idsctl.models.calibration import Calibration, histogram
from idsctl.models.model import Member
from idsctl.models.registry import MODELS, ModelKind
from idsctl.models.task import Fitted, Task
from idsctl.progress import within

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


def fit_members(
    task: Task, selected: dict[str, list[str]], held_sets: list[Array], ends: Array | None
) -> tuple[list[Trained], Trained]:
    """Return the members, and one that learned from all the flows in one place.

    `ends` has the controllers of each flow's source and destination, unless all learn from all.
    """
    if ends is None:
        members = [
            _fit(name, features, _seeded(task, number), held_sets)
            for number, (name, features) in enumerate(selected.items())
        ]
        return members, members[0]

    shared = [name for name in task.features if any(name in own for own in selected.values())]
    if task.settings.training == "federated":
        federated = replace(task, training=replace(task.training, ends=ends))
        members = [*map(_fit("the federation", shared, federated, held_sets).named, selected)]
    else:
        owned = {name: (ends == number).any(axis=1) for number, name in enumerate(selected)}
        for name, own in owned.items():
            _check_own(name, task, own & ~np.all(held_sets, axis=0))
        members = [
            _fit(
                name,
                selected[name],
                replace(_seeded(task, number), training=task.training.only(own)),
                [held[own] for held in held_sets],
            )
            for number, (name, own) in enumerate(owned.items())
        ]
    return members, _fit("a pooled model", shared, task, held_sets)


def default_threshold(calibration: Calibration, kind: ModelKind) -> float:
    return calibration.fewest_errors() if kind.needs_attacks else calibration.within(ANOMALY_BUDGET)


def shortfall(classes: Array, kind: ModelKind) -> str | None:
    """What it would take to learn from flows of these classes, if they will not do."""
    if len(classes) >= FEWEST_FLOWS and len(np.unique(classes > 0)) > kind.needs_attacks:
        return None
    both = "with both benign flows and attacks among them"
    return f"it takes {FEWEST_FLOWS}, {both if kind.needs_attacks else 'benign or unlabelled'}"


def _check_own(name: str, task: Task, own: Array) -> None:
    classes = task.training.classes[own]
    if needed := shortfall(classes, MODELS[task.settings.model]):
        raise TrainingError(
            f"{name} has {len(classes):,} flows of its own to learn from, {(classes > 0).sum():,} "
            f"of them attacks, and {needed}; use --training all, or federated"
        )


def _seeded(task: Task, number: int) -> Task:
    return replace(task, settings=replace(task.settings, seed=task.settings.seed + number))


def _fit(name: str, selected: list[str], task: Task, held_sets: list[Array]) -> Trained:
    """Fit without some rows, calibrate on those, and fit again on all if it pays."""
    columns = [task.features.index(feature) for feature in selected]
    task = replace(task, selected=columns, progress=within(f"Training {name}", task.progress))
    last, calibration = _try_out(task, held_sets)
    threshold = default_threshold(calibration, MODELS[task.settings.model])
    flows = int((~held_sets[-1]).sum())
    tried = Member(name, selected, last.predictor, threshold, calibration, last.history, flows)
    if not (last.again and held_sets[-1].any()):
        return Trained(tried, tried)
    kept = replace(tried, predictor=last.again(task.training), flows=len(task.training.classes))
    return Trained(kept, tried)


def _try_out(task: Task, held_sets: list[Array]) -> tuple[Fitted, Calibration]:
    """Return the last fit, and how each fit scored the rows that it was not given."""
    kind, rows = import_module(MODELS[task.settings.model].module), task.training
    benign, attacks = histogram(np.zeros(0)), histogram(np.zeros(0))
    for held in held_sets:
        if held.all():  # A controller's own flows may all lie in one period.
            held = ~held
        # Where no benign flow can be spared, the training rows have to stand in.
        held_out = rows.only(held) if (rows.classes[held] == 0).any() else rows
        fitted: Fitted = kind.fit(replace(task, training=rows.only(~held), held_out=held_out))
        scorer = fitted.predictor.scorer(len(task.features), task.class_count)
        scores = scores_of(scorer, held_out.features, task.settings.jobs)
        benign += histogram(scores[held_out.classes == 0])
        attacks += histogram(scores[held_out.classes > 0])
    return fitted, Calibration.of(benign, attacks)
