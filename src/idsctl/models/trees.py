"""Gradient-boosted trees, grown by XGBoost and stored as arrays.

One forest tells attacks from benign flows and a second names the attacks. So rare classes take
nothing from the decision that matters most, and only alerts pay for being named.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import xgboost

from idsctl.models.predictors import MOST_LEAVES, Forest, Trees
from idsctl.models.task import Fitted, Rows, Task

_BINS = 1024
_GROWTH = {
    "tree_method": "hist",
    "grow_policy": "lossguide",
    "max_depth": 0,
    "max_leaves": MOST_LEAVES,
    "max_bin": _BINS,
    "reg_lambda": 0.5,
    "min_child_weight": 0.05,
    "base_score": 0.5,  # Log-odds of 0, so that the leaves are the whole model.
    "verbosity": 0,
}
_DETECTOR = {"objective": "binary:logistic", "eta": 0.08}
_NAMER = {"objective": "multi:softprob", "eta": 0.25, "max_delta_step": 2}
_DETECTOR_ROUNDS, _NAMER_ROUNDS = 800, 120
_PATIENCE = 30
_ROWS_PER_TREE = 0.8
_COLUMNS_PER_TREE, _FEWEST_COLUMNS = 0.3, 10


def fit(task: Task) -> Fitted:
    def detection(rows: Rows) -> Rows:
        return Rows(rows.features, rows.classes > 0)

    detector, losses = _boost(task, detection, _DETECTOR, _DETECTOR_ROUNDS)
    attack_classes = np.setdiff1d(task.training.classes, [0])

    def naming(rows: Rows) -> Rows:
        known = np.isin(rows.classes, attack_classes)
        return Rows(rows.features[known], np.searchsorted(attack_classes, rows.classes[known]))

    namer = None
    if len(attack_classes) > 1:
        namer, _ = _boost(task, naming, _NAMER | {"num_class": len(attack_classes)}, _NAMER_ROUNDS)
    return Fitted(Trees(detector, namer, attack_classes.tolist()), losses)


def _boost(
    task: Task, pose: Callable[[Rows], Rows], goal: dict[str, Any], rounds: int
) -> tuple[Forest, list[float]]:
    """Grow trees on the rows as `pose` puts them, until the held-out loss stops falling."""
    training, held_out = pose(task.training), pose(task.held_out)
    if not len(held_out.classes):  # Every attack class is too rare to spare a row.
        held_out = training
    columns, jobs = task.selected, task.settings.jobs
    share = min(1, max(_COLUMNS_PER_TREE, _FEWEST_COLUMNS / len(columns)))
    # Where every tree sees every column, it takes drawn rows to make members differ.
    draws = {"colsample_bytree": share, "subsample": 1 if share < 1 else _ROWS_PER_TREE}
    history: dict[str, Any] = {}
    booster = xgboost.train(
        _GROWTH | goal | draws | {"seed": task.settings.seed, "nthread": jobs},
        xgboost.QuantileDMatrix(
            training.features[:, columns], training.classes, max_bin=_BINS, nthread=jobs
        ),
        rounds,
        evals=[(xgboost.DMatrix(held_out.features[:, columns], held_out.classes), "held_out")],
        evals_result=history,
        early_stopping_rounds=_PATIENCE,
        verbose_eval=False,
        callbacks=[_Reporter(task.advance, rounds)],
    )
    (losses,) = history["held_out"].values()
    best = booster[: booster.best_iteration + 1]
    return to_forest(best, columns, goal.get("num_class", 1)), losses


class _Reporter(xgboost.callback.TrainingCallback):
    def __init__(self, advance: Callable[[int, int], None], rounds: int) -> None:
        self._advance = advance
        self._rounds = rounds

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        self._advance(epoch + 1, self._rounds)
        return False


def to_forest(booster: xgboost.Booster, columns: list[int], outputs: int) -> Forest:
    """`columns` gives the place of each of the booster's features among the model's."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    shape = (len(trees), MOST_LEAVES)
    splits = np.zeros(shape, [("column", "<i4"), ("limit", "<f4"), ("ruled_out", "<u4")])
    leaves = np.zeros(shape, "<f4")
    for index, tree in enumerate(trees):
        its_splits, its_leaves = _flatten(tree, columns)
        splits[index, : len(its_splits)] = its_splits
        leaves[index, : len(its_leaves)] = its_leaves
    # XGBoost goes right from its limit on; a forest goes right above its threshold.
    thresholds = np.nextafter(splits["limit"], np.float32(-np.inf))
    arrays = (splits["column"], thresholds, splits["ruled_out"], leaves)
    return Forest(outputs, *(array.tobytes() for array in arrays))


def _flatten(
    tree: dict[str, Any], columns: list[int]
) -> tuple[list[tuple[int, float, int]], list[float]]:
    splits: list[tuple[int, float, int]] = []
    leaves: list[float] = []

    def visit(node: int) -> None:
        value = tree["split_conditions"][node]
        if tree["left_children"][node] < 0:
            leaves.append(value)
            return
        first = len(leaves)
        visit(tree["left_children"][node])
        left_leaves = (1 << len(leaves)) - (1 << first)
        splits.append((columns[tree["split_indices"][node]], value, left_leaves))
        visit(tree["right_children"][node])

    visit(0)
    return splits, leaves
