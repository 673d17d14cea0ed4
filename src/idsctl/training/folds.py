"""Cross-validation: every flow is judged by a model that was not trained on it.

Feature selection is not repeated, which the model's `selection_leakage` records.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from idsctl.arrays import Array, run_lengths
from idsctl.evaluation.scorecard import Evaluation
from idsctl.evaluation.splits import splitting
from idsctl.flows.examples import Examples
from idsctl.progress import within
from idsctl.training.committee import Examination, evaluate, train
from idsctl.training.crew import Crew
from idsctl.training.plan import Plan


def cross_validate(
    examples: Examples, plan: Plan, folds: int, crew: Crew
) -> tuple[pa.Table, Evaluation | None]:
    """Return the out-of-fold detections, in the order of the flows, and how right their vote is."""
    fold_of_row = splitting(examples, plan.classes(examples)[1]).folds(folds, plan.settings.seed)
    work = partial(_examine, examples, plan, fold_of_row, folds)
    examinations = [*crew.map(work, [*range(folds)], "folds")]
    batches = [batch for each in examinations for batch in each.detections]
    votes = np.concatenate([run_lengths(batch["flow_id"].to_numpy()) for batch in batches])
    rows = np.repeat(np.argsort(fold_of_row, kind="stable"), votes)
    order = np.argsort(rows, kind="stable")
    return pa.Table.from_batches(batches).take(order), evaluate(examinations)


def _examine(
    examples: Examples, plan: Plan, fold_of_row: Array, folds: int, fold: int, crew: Crew
) -> Examination:
    tested, title = fold_of_row == fold, f"fold {fold + 1} of {folds}"
    others = replace(examples.only(~tested), name=f"{examples.name} without {title}")
    committee = train(
        others, plan, replace(crew, progress=within(title.capitalize(), crew.progress))
    )
    return committee.examine(examples.flows.only(tested), crew.jobs)
