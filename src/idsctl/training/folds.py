"""Cross-validation: every flow is judged by a model that never saw it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from idsctl.arrays import Array, run_lengths
from idsctl.evaluation.scorecard import Evaluation, Scorecard
from idsctl.evaluation.splits import splitting
from idsctl.flows.examples import Examples
from idsctl.progress import Progress, silent, within
from idsctl.training.committee import train
from idsctl.training.plan import Plan


def cross_validate(
    examples: Examples, plan: Plan, folds: int, progress: Progress = silent
) -> tuple[pa.Table, Evaluation | None]:
    """Return the out-of-fold detections, in the order of the flows, and how right their vote is."""
    fold_of_row = splitting(examples, plan.classes(examples)[1]).folds(folds, plan.settings.seed)
    scorecard = Scorecard()
    batches: list[pa.RecordBatch] = []
    rows: list[Array] = []
    for fold in range(folds):
        tested = fold_of_row == fold
        title = f"fold {fold + 1} of {folds}"
        others = replace(examples.only(~tested), name=f"{examples.name} without {title}")
        committee = train(others, plan, within(title.capitalize(), progress))
        own = [*committee.examine(examples.flows.filter(tested), scorecard, plan.settings.jobs)]
        votes = [run_lengths(detections["flow_id"].to_numpy()) for detections in own]
        batches += own
        rows.append(np.repeat(np.flatnonzero(tested), np.concatenate(votes)))
    order = np.argsort(np.concatenate(rows), kind="stable")
    return pa.Table.from_batches(batches).take(order), scorecard.evaluation()
