"""Fitting a model: one member, or one for each controller, all on the same split of the rows."""

from dataclasses import replace
from importlib import import_module

import numpy as np

from idsctl.arrays import Array
from idsctl.artifacts.tables import BATCH_ROWS
from idsctl.detection.scoring import Detector, scores_of
from idsctl.detection.voting import vote
from idsctl.errors import TrainingError
from idsctl.evaluation.scorecard import Evaluation, Scorecard
from idsctl.evaluation.splits import Groups, Periods, splitting
from idsctl.flows.encoding import Encoding
from idsctl.flows.examples import Examples
from idsctl.models.calibration import Calibration, histogram
from idsctl.models.model import Member, Model
from idsctl.models.registry import MODELS, ModelKind
from idsctl.models.task import Fitted, Rows, Task
from idsctl.models.usual import Usual
from idsctl.progress import Progress, silent, within
from idsctl.training import cautions
from idsctl.training.plan import Plan
from idsctl.training.tuning import tune

HELD_OUT_SHARE = 0.1
FEWEST_FLOWS = 10
ANOMALY_BUDGET = 0.001
"""The false-alarm rate of a model that has no attacks to weigh its errors against."""
_ANOMALY_FOLDS = 4
_SAMPLED_ROWS = 100_000


def train(examples: Examples, plan: Plan, progress: Progress = silent) -> Model:
    """Fit members without some rows, calibrate and validate on those, and fit again if it pays."""
    if not plan.kind.needs_attacks:
        examples = examples.only(examples.classes()[1] == 0)
    names, classes = plan.classes(examples)
    _check_enough(examples, plan, classes)
    split = splitting(examples, classes)
    held_sets = _held_out(split, plan)

    features, sequence = plan.features(examples), plan.sequence(examples)
    flows = examples.flows.select(features)
    encoding = Encoding.fit(flows.filter(~np.all(held_sets, axis=0)), features, sequence)
    rows = Rows(encoding.matrix(examples.flows), classes)
    usual = _usual(rows, encoding)
    task = Task(
        training=rows,
        held_out=rows,
        class_count=len(names),
        features=features,
        nominal=encoding.categories,
        usual=np.array([each.value for each in usual]),
        selected=[],
        sequence=sequence,
        settings=plan.settings,
        progress=progress,
    )

    members, trials, tuning = [], [], None
    for index, (controller, selected) in enumerate(plan.selected(examples).items()):
        task = replace(task, selected=[features.index(feature) for feature in selected])
        if plan.settings.tune and not tuning:  # The other members take what suits the first.
            tuning = tune(_for_tuning(task, split, held_sets[0], examples.name))
            task = replace(task, tuned=tuning.trials[tuning.chosen].knobs)
        own = replace(
            task,
            settings=replace(plan.settings, seed=plan.settings.seed + index),
            progress=within(f"Training {controller}", progress),
        )
        last, calibration = _try_out(own, held_sets)
        threshold = default_threshold(calibration, plan.kind)
        kept = last.again(rows) if last.again and held_sets[-1].any() else last.predictor
        members.append(Member(controller, selected, kept, threshold, calibration, last.history))
        trials.append(replace(members[-1], predictor=last.predictor))

    groups = split if isinstance(split, Groups) else Groups.of(flows, classes)
    model = Model(
        model=plan.settings.model,
        features=features,
        categories=encoding.categories,
        classes=names,
        origin=examples.origin,
        set_aside=examples.set_aside,
        training_flows=len(classes) - (0 if last.again else int(held_sets[-1].sum())),
        members=members,
        partition=plan.partition,
        usual=usual,
        sequence=sequence,
        tuning=tuning,
        giveaways=cautions.giveaways(rows, features),
        conflicts=cautions.conflicts(groups, classes),
    )
    if not plan.kind.needs_attacks:  # Its false alarms are its budget, and it has no misses.
        return model
    trial = replace(model, members=trials)
    return replace(model, validation=_validate(trial, examples.only(held_sets[0]), plan))


def default_threshold(calibration: Calibration, kind: ModelKind) -> float:
    return calibration.fewest_errors() if kind.needs_attacks else calibration.within(ANOMALY_BUDGET)


def _check_enough(examples: Examples, plan: Plan, classes: Array) -> None:
    needs_attacks = plan.kind.needs_attacks
    if len(classes) < FEWEST_FLOWS or len(np.unique(classes > 0)) < 1 + needs_attacks:
        which = (
            "with both benign flows and attacks among them"
            if needs_attacks
            else "benign or unlabelled"
        )
        raise TrainingError(
            f"{examples.name}: too few flows to learn from; it takes {FEWEST_FLOWS}, {which}"
        )


def _held_out(split: Groups | Periods, plan: Plan) -> list[Array]:
    """A tenth of each class that can spare one. A rare false alarm takes all the rows to measure,
    so a model of normal traffic, which is quick to fit, is tried on each quarter in turn."""
    if plan.kind.needs_attacks:
        return [split.held_out(HELD_OUT_SHARE, np.random.default_rng(plan.settings.seed))]
    folds = split.folds(_ANOMALY_FOLDS, plan.settings.seed)
    return [folds == fold for fold in range(_ANOMALY_FOLDS)]


def _for_tuning(task: Task, split: Groups | Periods, held: Array, name: str) -> Task:
    """Trials are judged on a second tenth, so that the first can still calibrate and validate."""
    both = split.held_out(2 * HELD_OUT_SHARE, np.random.default_rng(task.settings.seed))
    rows = task.training
    if len(np.unique(rows.classes[both & ~held] > 0)) < 2:
        raise TrainingError(f"{name}: too few distinct flows to judge trials by; leave out --tune")
    return replace(task, training=rows.only(~both), held_out=rows.only(both & ~held))


def _try_out(task: Task, held_sets: list[Array]) -> tuple[Fitted, Calibration]:
    """Return the last fit, and how each fit scored the rows that it was not given."""
    kind, rows = import_module(MODELS[task.settings.model].module), task.training
    benign, attacks = histogram(np.zeros(0)), histogram(np.zeros(0))
    for held in held_sets:
        # Where no benign flow can be spared, the training rows have to stand in.
        held_out = rows.only(held) if (rows.classes[held] == 0).any() else rows
        fitted: Fitted = kind.fit(replace(task, training=rows.only(~held), held_out=held_out))
        scorer = fitted.predictor.scorer(len(task.features), task.class_count)
        scores = scores_of(scorer, held_out.features, task.settings.jobs)
        benign += histogram(scores[held_out.classes == 0])
        attacks += histogram(scores[held_out.classes > 0])
    return fitted, Calibration.of(benign, attacks)


def _usual(rows: Rows, encoding: Encoding) -> list[Usual]:
    benign = np.random.default_rng(0).permutation(np.flatnonzero(rows.classes == 0))[:_SAMPLED_ROWS]
    return [
        Usual.of(values[benign], values, name in encoding.categories)
        for name, values in zip(encoding.features, rows.features.T, strict=False)
    ]


def _validate(model: Model, held_out: Examples, plan: Plan) -> Evaluation | None:
    """Through the stored form and the runtime, as `detect` and `vote` would."""
    scorecard, batches = Scorecard(), held_out.flows.to_batches(BATCH_ROWS)
    for detections in Detector(model).detect(batches, plan.settings.jobs):
        scorecard.add(vote(detections))
    return scorecard.evaluation()
