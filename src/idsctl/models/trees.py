"""Gradient-boosted trees, grown by XGBoost and stored as arrays.

One forest tells attacks from benign flows and a second names the attacks. So rare classes take
nothing from the decision that matters most, and only alerts pay for being named.
"""

from dataclasses import replace

import numpy as np

from idsctl.flows.columns import has_context
from idsctl.models.boosting import Grown, Stage, grow
from idsctl.models.forests import to_explainer, to_forest
from idsctl.models.predictors import Trees
from idsctl.models.task import Fitted, Rows, Task

_DETECTOR = {"objective": "binary:logistic", "eta": 0.12}
_NAMER = {
    "objective": "multi:softprob",
    "eta": 0.25,
    "max_delta_step": 2,
    "reg_lambda": 0.5,
    "min_child_weight": 0.05,
}
_DETECTOR_ROUNDS, _BEHAVIOUR_ROUNDS, _NAMER_ROUNDS = 600, 100, 80
_REGROWN_BELOW = 500_000
"""Rows. With more, the tenth that was held out is not worth growing everything again."""


def fit(task: Task) -> Fitted:
    attack_classes = np.setdiff1d(task.training.classes, [0])

    def detection(rows: Rows) -> Rows:
        return Rows(rows.features, rows.classes > 0)

    def naming(rows: Rows) -> Rows:
        known = np.isin(rows.classes, attack_classes)
        return Rows(rows.features[known], np.searchsorted(attack_classes, rows.classes[known]))

    detector = grow(_detecting(task), detection(task.training), detection(task.held_out), task)
    namer = None
    if len(attack_classes) > 1:
        stage = Stage(task.selected, _NAMER | {"num_class": len(attack_classes)}, _NAMER_ROUNDS)
        namer = grow([stage], naming(task.training), naming(task.held_out), task)

    def stored(detector: Grown, namer: Grown | None) -> Trees:
        names = to_forest(namer.trees, len(attack_classes)) if namer else None
        explainer = to_explainer(detector.trees, task.usual)
        return Trees(to_forest(detector.trees), names, attack_classes.tolist(), explainer)

    def again(rows: Rows) -> Trees:
        regrown = grow(detector.stages, detection(rows), None, task)
        return stored(regrown, namer and grow(namer.stages, naming(rows), None, task))

    is_worth_it = len(task.training.classes) < _REGROWN_BELOW
    return Fitted(stored(detector, namer), detector.losses, again if is_worth_it else None)


def _detecting(task: Task) -> list[Stage]:
    """Given host context, the first trees see nothing but that and the protocol.

    Ports and sizes would tell the training attacks apart sooner, but the next attack has others.
    Those trees may never find a host less suspect for doing more, or being answered less.
    """
    whole = Stage(task.selected, _DETECTOR, _DETECTOR_ROUNDS)
    names = {column: task.features[column] for column in task.selected}
    context = [column for column, name in names.items() if has_context([name])]
    if not context:
        return [whole]
    rising = frozenset(column for column in context if names[column] != "service_gap")
    behaviour = context + [column for column, name in names.items() if name == "protocol"]
    return [
        Stage(behaviour, _DETECTOR, _BEHAVIOUR_ROUNDS, rising),
        replace(whole, goal=_DETECTOR | {"reg_lambda": 5}, rising=rising),
    ]
