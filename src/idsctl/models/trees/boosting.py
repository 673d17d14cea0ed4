"""Growing boosted trees with XGBoost, in stages that each correct those before."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import xgboost

from idsctl._internal.arrays import Array
from idsctl.diagnostics.progress import Progress
from idsctl.features.compressed_table import PIECE_ROWS
from idsctl.features.dataset import EncodedDataset
from idsctl.models.base import FitContext
from idsctl.models.predictors import MAX_LEAVES, Forest
from idsctl.models.trees.export import Node, parse_trees, to_explainer
from idsctl.models.trees.thread_tuner import ThreadTuner

_BINS = 1024
_BASE_PARAMETERS = {
    "tree_method": "hist",
    "grow_policy": "lossguide",
    "max_depth": 0,
    "max_bin": _BINS,
    "reg_lambda": 0.1,
    "min_child_weight": 0.005,
    "max_delta_step": 3,
    "base_score": 0.5,  # Log-odds of 0, so that the leaves are the whole model.
    "verbosity": 0,
}
_SMALL_TABLE = 50_000
"""Below this many rows, trees get half the leaves."""
_PATIENCE = 80
_PAST_THE_BEST = 1.5
"""Errors go on falling for a while after the loss has stopped, which a few odd rows drive up."""
_ROWS_PER_TREE = 0.8
COLUMNS_PER_TREE, _MIN_COLUMNS = 0.25, 10
_SURROGATE_PARAMETERS = {"objective": "binary:logistic", "eta": 0.15, "reg_lambda": 1}
_SURROGATE_ROUNDS = 60


@dataclass(frozen=True)
class Stage:
    """One run of boosting: the columns that it sees, XGBoost's parameters, and the most rounds."""

    columns: list[int]
    parameters: dict[str, Any]
    rounds: int
    monotone: frozenset[int] = frozenset()
    """The columns with a monotone constraint: the output may only rise with them."""
    columns_per_tree: float = COLUMNS_PER_TREE


@dataclass(frozen=True)
class BoostingResult:
    """The trees of all stages, and the held-out loss after each round."""

    trees: list[Node]
    losses: list[float]
    stages: list[Stage]
    """The stages, each with the number of rounds that was kept."""


def fit_trees(
    stages: list[Stage],
    training: EncodedDataset,
    held_out: EncodedDataset | None,
    context: FitContext,
) -> BoostingResult:
    """Boost each stage in turn. Given held-out rows, each stops early when their loss levels
    off."""
    sets = [training, held_out] if held_out else [training]
    margins: list[Array | None] = [None] * len(sets)
    result = BoostingResult([], [], [])
    for stage in stages:
        matrices: list[xgboost.QuantileDMatrix] = []
        for rows, margin in zip(sets, margins, strict=True):
            matrices.append(_matrix(rows, stage, margin, matrices[:1], context.settings.jobs))
        booster, losses = _boost(stage, matrices, context)
        result.trees.extend(parse_trees(booster, stage.columns))
        result.losses.extend(losses)
        result.stages.append(replace(stage, rounds=booster.num_boosted_rounds()))
        if stage is not stages[-1]:
            margins = [booster.predict(each, output_margin=True) for each in matrices]
    return result


def fit_surrogate(scored: EncodedDataset, context: FitContext) -> Forest:
    """Return an explainer for a model that has no attributions: that of trees fitted to its scores.

    `scored` has those scores in place of classes.
    """
    stage = Stage([*range(len(context.features))], _SURROGATE_PARAMETERS, _SURROGATE_ROUNDS)
    return to_explainer(fit_trees([stage], scored, None, context).trees, context.reference)


def _matrix(
    rows: EncodedDataset, stage: Stage, margin: Array | None, binned_as: list[Any], jobs: int
) -> xgboost.QuantileDMatrix:
    pieces = _PieceIterator(rows, stage.columns)
    matrix = xgboost.QuantileDMatrix(
        pieces if len(rows) > PIECE_ROWS else rows.features()[:, stage.columns],
        max_bin=_BINS,
        ref=next(iter(binned_as), None),
        nthread=jobs,
    )
    matrix.set_info(label=rows.classes, base_margin=margin)
    return matrix


class _PieceIterator(xgboost.DataIter):
    """Feeds XGBoost a piece at a time. It keeps two bytes of each value, so the whole matrix never
    has to exist."""

    def __init__(self, rows: EncodedDataset, columns: list[int]) -> None:
        super().__init__()
        self._rows, self._columns = rows, columns
        self.reset()

    def reset(self) -> None:
        self._pieces = self._rows.pieces()

    def next(self, input_data: Callable[..., None]) -> bool:
        if (piece := next(self._pieces, None)) is not None:
            input_data(data=piece[:, self._columns])
        return piece is not None


def _boost(
    stage: Stage, matrices: list[Any], context: FitContext
) -> tuple[xgboost.Booster, list[float]]:
    training, *held_out = matrices
    share = min(1, max(stage.columns_per_tree, _MIN_COLUMNS / len(stage.columns)))
    derived: dict[str, Any] = {
        "max_leaves": MAX_LEAVES // (2 if len(context.training) < _SMALL_TABLE else 1),
        "colsample_bytree": share,
        # Where every tree sees every column, it takes drawn rows to make members differ.
        "subsample": 1 if share < 1 else _ROWS_PER_TREE,
        "seed": context.settings.seed,
        "nthread": context.settings.jobs,
    }
    if stage.monotone:
        derived["monotone_constraints"] = tuple(int(c in stage.monotone) for c in stage.columns)
    history: dict[str, Any] = {}
    booster = xgboost.train(
        _BASE_PARAMETERS | stage.parameters | derived,
        training,
        stage.rounds,
        evals=[(each, "held_out") for each in held_out],
        evals_result=history,
        early_stopping_rounds=_PATIENCE if held_out else None,
        verbose_eval=False,
        callbacks=[
            _ProgressCallback(context.progress, stage.rounds),
            _ThreadCallback(context.settings.jobs),
        ],
    )
    if not held_out:
        return booster, []
    (losses,) = history["held_out"].values()
    return booster[: min(len(losses), 1 + round(_PAST_THE_BEST * booster.best_iteration))], losses


class _ProgressCallback(xgboost.callback.TrainingCallback):
    def __init__(self, progress: Progress, rounds: int) -> None:
        self._progress = progress
        self._rounds = rounds

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        self._progress("trees", epoch + 1, self._rounds, "rounds")
        return False


class _ThreadCallback(xgboost.callback.TrainingCallback):
    """Uses fewer threads than `jobs` while that is quicker. The trees are the same with any
    number."""

    def __init__(self, jobs: int) -> None:
        self._threads, self._tuner = jobs, ThreadTuner(jobs)

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if (threads := self._tuner.after_round(time.perf_counter())) != self._threads:
            self._threads = threads
            model.set_param("nthread", threads)
        return False
