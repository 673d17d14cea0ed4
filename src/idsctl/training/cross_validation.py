"""Cross-validation: every flow is scored by a model that was not trained on it.

Feature selection is not repeated, which the model's `selection_leakage` records.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, run_lengths
from idsctl.diagnostics.progress import within
from idsctl.evaluation.evaluator import Evaluation
from idsctl.evaluation.metrics import Metrics, MetricsAccumulator
from idsctl.evaluation.splits import make_splitter
from idsctl.features.dataset import Dataset
from idsctl.training.config import TrainConfig
from idsctl.training.ensemble import ValidationResult, evaluate, train
from idsctl.training.executor import FitExecutor


class CrossValidation(NamedTuple):
    """The results of cross-validation."""

    detections: pa.Table
    """The out-of-fold detections, in the order of the flows."""
    evaluation: Evaluation | None
    """That of all the folds together, or None if no flow has a label."""
    fold_metrics: list[Metrics]
    """Those of each fold, or none if no flow has a label."""


def cross_validate(
    dataset: Dataset, config: TrainConfig, folds: int, executor: FitExecutor
) -> CrossValidation:
    """Train a model without each fold in turn, and score that fold with it."""
    fold_of_row = make_splitter(dataset, config.classes(dataset)[1]).folds(
        folds, config.settings.seed
    )
    work = partial(_run_fold, dataset, config, fold_of_row, folds)
    results = [*executor.map(work, [*range(folds)], "folds")]
    batches = [batch for each in results for batch in each.detections]
    votes = np.concatenate([run_lengths(batch["flow_id"].to_numpy()) for batch in batches])
    rows = np.repeat(np.argsort(fold_of_row, kind="stable"), votes)
    order = np.argsort(rows, kind="stable")
    evaluation = evaluate(results)
    fold_metrics = [*map(_metrics, results)] if evaluation else []
    return CrossValidation(pa.Table.from_batches(batches).take(order), evaluation, fold_metrics)


def _metrics(fold: ValidationResult) -> Metrics:
    """A fold without a labelled flow keeps its place, with counts of 0."""
    evaluation = evaluate([fold._replace(pooled=[])])
    return evaluation.metrics if evaluation else MetricsAccumulator().metrics()


def _run_fold(
    dataset: Dataset,
    config: TrainConfig,
    fold_of_row: Array,
    folds: int,
    fold: int,
    executor: FitExecutor,
) -> ValidationResult:
    tested, title = fold_of_row == fold, f"fold {fold + 1} of {folds}"
    others = replace(dataset.filter(~tested), name=f"{dataset.name} without {title}")
    ensemble = train(
        others, config, replace(executor, progress=within(title.capitalize(), executor.progress))
    )
    return ensemble.validate(dataset.flows.filter(tested), executor.jobs)
