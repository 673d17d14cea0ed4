"""`baseline`: a novelty detector that clusters a network's normal traffic with k-means.

The anomaly score grows with the distance to the nearest centroid, and with how often the flow is
repeated. One unusual flow is everyday life; hundreds are a scan, a flood or password guessing.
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
from idsctl.models.inference.kmeans import FeatureSpace, KMeansScorer
from idsctl.models.predictors import CategoricalAxes, KMeansModel, NumericAxis
from idsctl.models.training_log import TrainingLog

_MAX_CENTROIDS, _FLOWS_PER_CENTROID = 256, 4
_SAMPLED_ROWS = 30_000
_COMMON_VALUES = 12
_HEAVY_TAIL = 10
_MIN_SPREAD_OF_SHARE = 0.15
_CATEGORICAL_WEIGHT, _PORT_WEIGHT = 0.25, 0.9
_REPETITION_FEATURES = ("service_flows_15m", "src_ports_15m")
_FAN_IN_FEATURES = ("dst_hosts_1m",)
_DESTINATION_PREFIXES = ("dst_flows_", "dst_hosts_")
_DISTANCE_QUANTILE = 0.99


def fit(context: FitContext) -> FitResult:
    """Cluster the training flows, all of which are taken to be benign."""
    fit_on = partial(_fit_centroids, context)
    return FitResult(partial(fit_on, context.training), TrainingLog(), refit=fit_on)


def _fit_centroids(context: FitContext, rows: EncodedDataset) -> KMeansModel:
    random = np.random.default_rng(context.settings.seed)
    sample = rows.features(random.permutation(len(rows))[:_SAMPLED_ROWS])
    names = {column: context.features[column] for column in context.selected}
    weights = {
        column: _CATEGORICAL_WEIGHT for column in names if names[column] in context.categorical
    }
    weights |= {column: _PORT_WEIGHT for column in names if names[column] == "dst_port"}
    values = np.vstack([piece[:, [*weights]] for piece in rows.pieces()])
    categorical = [*map(_categorical_axes, weights, values.T, weights.values())]

    # What a flow did and what its hosts did count alike, however many columns describe each.
    is_host_context = {
        column: has_context([name])
        for column, name in names.items()
        if column not in weights and not name.startswith(_DESTINATION_PREFIXES)
    }
    kinds = [*is_host_context.values()]
    numeric = [
        _numeric_axis(column, sample[:, column], kind, peers=kinds.count(kind))
        for column, kind in is_host_context.items()
    ]
    if not numeric and not categorical:
        raise TrainingError("a baseline needs features of the flow or its source; select others")
    points = FeatureSpace(numeric, categorical).points(sample)
    count = int(np.clip(len(points) // _FLOWS_PER_CENTROID, 1, _MAX_CENTROIDS))
    clustering = KMeans(count, n_init=1, max_iter=10, random_state=context.settings.seed)
    # One thread sums in one order. Fewer distinct flows than centroids is no fault.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        centroids = clustering.fit(points).cluster_centers_
    repetition, fan_in = (
        [c for c in names if names[c] in some] for some in (_REPETITION_FEATURES, _FAN_IN_FEATURES)
    )
    model = KMeansModel(numeric, categorical, centroids.astype("<f4").tobytes(), repetition, fan_in)
    distances = KMeansScorer(model, len(context.features), 2).distances(sample)
    return replace(model, familiar=float(np.quantile(distances, _DISTANCE_QUANTILE)))


def _categorical_axes(column: int, values: Array, weight: float) -> CategoricalAxes:
    seen, counts = np.unique(values, return_counts=True)
    common = seen[np.argsort(-counts, kind="stable")[:_COMMON_VALUES]]
    return CategoricalAxes(column, common.tolist(), seen.tolist(), weight)


def _numeric_axis(column: int, values: Array, is_host_context: bool, peers: int) -> NumericAxis:
    values = values[values != MISSING].astype(float) if (values != MISSING).any() else np.zeros(1)
    sizes = np.abs(values[values != 0])
    median, large = (1, 1) if is_host_context or not len(sizes) else np.quantile(sizes, [0.5, 0.99])
    unit = float(median if large > _HEAVY_TAIL * median else large)  # The scale is linear below it.
    logs = np.sign(values) * np.log1p(np.abs(values) / unit)
    # Without a least spread, any change in a steady feature would outweigh all else.
    is_share = is_host_context and values.max() <= 1
    min_spread = _MIN_SPREAD_OF_SHARE if is_share else float(median / (median + unit))
    return NumericAxis(
        column, unit, float(logs.mean()), max(min_spread, float(logs.std())), peers**-0.5
    )
