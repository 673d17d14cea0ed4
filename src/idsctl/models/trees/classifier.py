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
from idsctl.models.trees.boosting import COLUMNS_PER_TREE, BoostingResult, Stage, fit_trees
from idsctl.models.trees.export import to_explainer, to_forest

_HEAD_PARAMETERS = {
    "objective": "multi:softprob",
    "eta": 0.25,
    "max_delta_step": 2,
    "reg_lambda": 0.5,
    "min_child_weight": 0.05,
}
_DETECTOR_ROUNDS, _HOST_CONTEXT_ROUNDS, _HEAD_ROUNDS = 600, 100, 80
_SECOND_STAGE_PENALTY = 50
"""How much stronger the penalty is on the trees that correct those of host context."""
_REFIT_BELOW = 500_000
"""Rows. With more, the tenth that was held out is not worth growing everything again."""


@dataclass(frozen=True)
class Hyperparameters:
    """The hyperparameters of the forest that tells attacks from benign flows."""

    learning_rate: float = hyperparameter(0.12, 0.03, 0.4)
    columns_per_tree: float = hyperparameter(COLUMNS_PER_TREE, 0.1, 1.0)
    l2_penalty: float = hyperparameter(0.1, 0.01, 10.0)


def fit(context: FitContext) -> FitResult:
    """Fit the binary classifier and, if there are several attack classes, the multiclass head."""
    training, held_out = context.training, context.held_out
    attack_classes = np.setdiff1d(training.classes, [0])

    def binary(rows: EncodedDataset) -> EncodedDataset:
        return replace(rows, classes=rows.classes > 0)

    def attacks_only(rows: EncodedDataset) -> EncodedDataset:
        known = rows.filter(np.isin(rows.classes, attack_classes))
        return replace(known, classes=np.searchsorted(attack_classes, known.classes))

    detector = fit_trees(_detector_stages(context), binary(training), binary(held_out), context)
    head = None
    if len(attack_classes) > 1:
        parameters = _HEAD_PARAMETERS | {"num_class": len(attack_classes)}
        stage = Stage(context.selected, parameters, _HEAD_ROUNDS)
        head = fit_trees([stage], attacks_only(training), attacks_only(held_out), context)

    def export(detector: BoostingResult, head: BoostingResult | None) -> Trees:
        head_forest = to_forest(head.trees, len(attack_classes)) if head else None
        explainer = to_explainer(detector.trees, context.reference)
        return Trees(to_forest(detector.trees), head_forest, attack_classes.tolist(), explainer)

    def refit(rows: EncodedDataset) -> Trees:
        refitted = fit_trees(detector.stages, binary(rows), None, context)
        return export(refitted, head and fit_trees(head.stages, attacks_only(rows), None, context))

    is_worth_it = len(training) < _REFIT_BELOW
    log = TrainingLog([Curve("trees", detector.losses)])
    return FitResult(partial(export, detector, head), log, refit if is_worth_it else None)


def _detector_stages(context: FitContext) -> list[Stage]:
    """Given host context, the first trees see nothing but that and the protocol.

    Ports and sizes would tell the training attacks apart sooner, but the next attack has others.
    Those trees may never find a host less suspect for doing more, or being answered less.
    """
    hyperparameters = Hyperparameters(**context.hyperparameters)
    parameters = {
        "objective": "binary:logistic",
        "eta": hyperparameters.learning_rate,
        "reg_lambda": hyperparameters.l2_penalty,
    }
    whole = Stage(
        context.selected,
        parameters,
        _DETECTOR_ROUNDS,
        columns_per_tree=hyperparameters.columns_per_tree,
    )
    names = {column: context.features[column] for column in context.selected}
    host_context = [column for column, name in names.items() if has_context([name])]
    if not host_context:
        return [whole]
    monotone = frozenset(column for column in host_context if names[column] != "service_gap")
    first_columns = host_context + [column for column, name in names.items() if name == "protocol"]
    penalty = {"reg_lambda": _SECOND_STAGE_PENALTY * hyperparameters.l2_penalty}
    return [
        replace(whole, columns=first_columns, rounds=_HOST_CONTEXT_ROUNDS, monotone=monotone),
        replace(whole, parameters=parameters | penalty, monotone=monotone),
    ]
