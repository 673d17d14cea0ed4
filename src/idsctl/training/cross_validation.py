"""Cross-validation: every flow is judged by a model that was not trained on it.

Feature selection is not repeated, which the model's `selection_leakage` records.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, run_lengths
from idsctl.diagnostics.progress import within
from idsctl.evaluation.evaluator import Evaluation
from idsctl.evaluation.splits import make_splitter
from idsctl.features.dataset import Dataset
from idsctl.training.config import TrainConfig
from idsctl.training.ensemble import ValidationResult, evaluate, train
from idsctl.training.executor import FitExecutor


def cross_validate(
    dataset: Dataset, plan: TrainConfig, folds: int, executor: FitExecutor
) -> tuple[pa.Table, Evaluation | None]:
    """Return the out-of-fold detections, in the order of the flows, and how right their vote is."""
    fold_of_row = make_splitter(dataset, plan.classes(dataset)[1]).folds(folds, plan.settings.seed)
    work = partial(_examine, dataset, plan, fold_of_row, folds)
    examinations = [*executor.map(work, [*range(folds)], "folds")]
    batches = [batch for each in examinations for batch in each.detections]
    votes = np.concatenate([run_lengths(batch["flow_id"].to_numpy()) for batch in batches])
    rows = np.repeat(np.argsort(fold_of_row, kind="stable"), votes)
    order = np.argsort(rows, kind="stable")
    return pa.Table.from_batches(batches).take(order), evaluate(examinations)


def _examine(
    dataset: Dataset,
    plan: TrainConfig,
    fold_of_row: Array,
    folds: int,
    fold: int,
    executor: FitExecutor,
) -> ValidationResult:
    tested, title = fold_of_row == fold, f"fold {fold + 1} of {folds}"
    others = replace(dataset.filter(~tested), name=f"{dataset.name} without {title}")
    committee = train(
        others, plan, replace(executor, progress=within(title.capitalize(), executor.progress))
    )
    return committee.examine(dataset.flows.filter(tested), executor.jobs)
