"""Gradient-boosted trees, grown by XGBoost and stored as arrays.

One forest tells attacks from benign flows and a second names the attacks. So rare classes take
nothing from the decision that matters most, and only alerts pay for being named.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from idsctl.features.dataset import EncodedDataset
from idsctl.flows.columns import has_context
from idsctl.models.base import FitContext, FitResult
from idsctl.models.hyperparameters import hyperparameter
from idsctl.models.predictors import Trees
from idsctl.models.training_log import Curve, TrainingLog
from idsctl.models.trees.boosting import COLUMNS_PER_TREE, Grown, Stage, grow
from idsctl.models.trees.export import to_explainer, to_forest

_NAMER = {
    "objective": "multi:softprob",
    "eta": 0.25,
    "max_delta_step": 2,
    "reg_lambda": 0.5,
    "min_child_weight": 0.05,
}
_DETECTOR_ROUNDS, _BEHAVIOUR_ROUNDS, _NAMER_ROUNDS = 600, 100, 80
_AFTER_BEHAVIOUR = 50
"""How much stronger the penalty is on the trees that correct those of host context."""
_REGROWN_BELOW = 500_000
"""Rows. With more, the tenth that was held out is not worth growing everything again."""


@dataclass(frozen=True)
class Hyperparameters:
    """Of the forest that detects."""

    learning_rate: float = hyperparameter(0.12, 0.03, 0.4)
    columns_per_tree: float = hyperparameter(COLUMNS_PER_TREE, 0.1, 1.0)
    l2_penalty: float = hyperparameter(0.1, 0.01, 10.0)


def fit(task: FitContext) -> FitResult:
    attack_classes = np.setdiff1d(task.training.classes, [0])

    def detection(rows: EncodedDataset) -> EncodedDataset:
        return replace(rows, classes=rows.classes > 0)

    def naming(rows: EncodedDataset) -> EncodedDataset:
        known = rows.filter(np.isin(rows.classes, attack_classes))
        return replace(known, classes=np.searchsorted(attack_classes, known.classes))

    detector = grow(_detecting(task), detection(task.training), detection(task.held_out), task)
    namer = None
    if len(attack_classes) > 1:
        stage = Stage(task.selected, _NAMER | {"num_class": len(attack_classes)}, _NAMER_ROUNDS)
        namer = grow([stage], naming(task.training), naming(task.held_out), task)

    def stored(detector: Grown, namer: Grown | None) -> Trees:
        names = to_forest(namer.trees, len(attack_classes)) if namer else None
        explainer = to_explainer(detector.trees, task.usual)
        return Trees(to_forest(detector.trees), names, attack_classes.tolist(), explainer)

    def again(rows: EncodedDataset) -> Trees:
        regrown = grow(detector.stages, detection(rows), None, task)
        return stored(regrown, namer and grow(namer.stages, naming(rows), None, task))

    is_worth_it = len(task.training) < _REGROWN_BELOW
    history = TrainingLog([Curve("trees", detector.losses)])
    return FitResult(partial(stored, detector, namer), history, again if is_worth_it else None)


def _detecting(task: FitContext) -> list[Stage]:
    """Given host context, the first trees see nothing but that and the protocol.

    Ports and sizes would tell the training attacks apart sooner, but the next attack has others.
    Those trees may never find a host less suspect for doing more, or being answered less.
    """
    knobs = Hyperparameters(**task.tuned)
    goal = {
        "objective": "binary:logistic",
        "eta": knobs.learning_rate,
        "reg_lambda": knobs.l2_penalty,
    }
    whole = Stage(task.selected, goal, _DETECTOR_ROUNDS, columns_per_tree=knobs.columns_per_tree)
    names = {column: task.features[column] for column in task.selected}
    context = [column for column, name in names.items() if has_context([name])]
    if not context:
        return [whole]
    rising = frozenset(column for column in context if names[column] != "service_gap")
    behaviour = context + [column for column, name in names.items() if name == "protocol"]
    return [
        replace(whole, columns=behaviour, rounds=_BEHAVIOUR_ROUNDS, rising=rising),
        replace(
            whole, goal=goal | {"reg_lambda": _AFTER_BEHAVIOUR * knobs.l2_penalty}, rising=rising
        ),
    ]
