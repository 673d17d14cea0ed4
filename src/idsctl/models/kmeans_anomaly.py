"""`baseline`: the habits of a network, learned from its own traffic without any attack.

A flow is as suspect as it is far from the nearest habit, and more so the more it is repeated.
One odd flow is everyday life; hundreds of them are a scan, a flood or a guessing run.
"""

import warnings
from functools import partial

import numpy as np
from msgspec.structs import replace
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from idsctl._internal.arrays import Array
from idsctl.errors import TrainingError
from idsctl.features.dataset import EncodedDataset
from idsctl.features.encoding import MISSING
from idsctl.flows.columns import has_context
from idsctl.models.base import FitContext, FitResult
from idsctl.models.inference.kmeans import HabitsScorer, Space
from idsctl.models.predictors import KMeansModel, Nominal, Quantity
from idsctl.models.training_log import TrainingLog

_MOST_HABITS, _FLOWS_PER_HABIT = 256, 4
_SAMPLED_ROWS = 30_000
_COMMON_VALUES = 12
_HEAVY_TAIL = 10
_LEAST_SPREAD_OF_SHARE = 0.15
_NOMINAL_WEIGHT, _PORT_WEIGHT = 0.25, 0.9
_REPETITION = ("service_flows_15m", "src_ports_15m")
_CROWDING = ("dst_hosts_1m",)
_OF_DESTINATION = ("dst_flows_", "dst_hosts_")
_FAMILIAR_SHARE = 0.99


def fit(task: FitContext) -> FitResult:
    learn = partial(_habits, task)
    return FitResult(partial(learn, task.training), TrainingLog(), again=learn)


def _habits(task: FitContext, rows: EncodedDataset) -> KMeansModel:
    random = np.random.default_rng(task.settings.seed)
    sample = rows.features(random.permutation(len(rows))[:_SAMPLED_ROWS])
    names = {column: task.features[column] for column in task.selected}
    weights = {column: _NOMINAL_WEIGHT for column in names if names[column] in task.nominal}
    weights |= {column: _PORT_WEIGHT for column in names if names[column] == "dst_port"}
    values = np.vstack([piece[:, [*weights]] for piece in rows.pieces()])
    nominals = [*map(_nominal, weights, values.T, weights.values())]

    # What a flow did and what its hosts did count alike, however many columns describe each.
    is_context = {
        column: has_context([name])
        for column, name in names.items()
        if column not in weights and not name.startswith(_OF_DESTINATION)
    }
    kinds = [*is_context.values()]
    quantities = [
        _quantity(column, sample[:, column], kind, peers=kinds.count(kind))
        for column, kind in is_context.items()
    ]
    if not quantities and not nominals:
        raise TrainingError("a baseline needs features of the flow or its source; select others")
    points = Space(quantities, nominals).points(sample)
    count = int(np.clip(len(points) // _FLOWS_PER_HABIT, 1, _MOST_HABITS))
    clustering = KMeans(count, n_init=1, max_iter=10, random_state=task.settings.seed)
    # One thread sums in one order. Fewer distinct flows than habits is no fault.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        centres = clustering.fit(points).cluster_centers_
    repetition, crowding = (
        [c for c in names if names[c] in some] for some in (_REPETITION, _CROWDING)
    )
    habits = KMeansModel(
        quantities, nominals, centres.astype("<f4").tobytes(), repetition, crowding
    )
    distances = HabitsScorer(habits, len(task.features), 2).distances(sample)
    return replace(habits, familiar=float(np.quantile(distances, _FAMILIAR_SHARE)))


def _nominal(column: int, values: Array, weight: float) -> Nominal:
    seen, counts = np.unique(values, return_counts=True)
    common = seen[np.argsort(-counts, kind="stable")[:_COMMON_VALUES]]
    return Nominal(column, common.tolist(), seen.tolist(), weight)


def _quantity(column: int, values: Array, is_context: bool, peers: int) -> Quantity:
    values = values[values != MISSING].astype(float) if (values != MISSING).any() else np.zeros(1)
    sizes = np.abs(values[values != 0])
    middle, large = (1, 1) if is_context or not len(sizes) else np.quantile(sizes, [0.5, 0.99])
    unit = float(middle if large > _HEAVY_TAIL * middle else large)  # The scale is linear below it.
    logs = np.sign(values) * np.log1p(np.abs(values) / unit)
    # Without a least spread, any change in a steady feature would outweigh all else.
    is_share = is_context and values.max() <= 1
    least = _LEAST_SPREAD_OF_SHARE if is_share else float(middle / (middle + unit))
    return Quantity(column, unit, float(logs.mean()), max(least, float(logs.std())), peers**-0.5)
