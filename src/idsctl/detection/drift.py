"""Noticing traffic that is unlike the training data, on which scores mean little."""

from collections.abc import Iterator

import numpy as np

from idsctl._internal.arrays import Array, Sums
from idsctl.diagnostics.warnings import ResultWarning, Scope, WarningType
from idsctl.errors import listing
from idsctl.flows.columns import has_context
from idsctl.flows.labels import ANOMALY
from idsctl.models.model import Model
from idsctl.readers.shards import FLOWS

DRIFT = "drift"
_SAMPLED_ROWS = 512
"""Of each slice of flows."""
_FEWEST_FLOWS = 30
_TELLING_SHARE = 0.3


class Drift:
    def __init__(self, model: Model) -> None:
        self._usual = dict(zip(model.features, model.usual, strict=True))
        self._knows_attacks = ANOMALY not in model.classes
        self._bins = max(len(usual.shares) for usual in model.usual)

    def count(self, features: Array, flagged: Array) -> Array:
        """Flows by feature, verdict and bin, as judged from a sample."""
        sampled = min(len(flagged), _SAMPLED_ROWS)
        rows = np.random.default_rng(0).choice(len(flagged), sampled, replace=False)
        columns = zip(self._usual.values(), features[rows].T, strict=True)
        cells = np.array([usual.bins(values) for usual, values in columns])
        cells += self._bins * (flagged[rows] + 2 * np.arange(len(cells))[:, None])
        counts = np.bincount(cells.ravel(), minlength=2 * self._bins * len(cells))
        return counts.reshape(len(cells), 2, self._bins) * len(flagged) / sampled

    def features(self, sums: Sums) -> dict[str, float]:
        """Those in which many flows are out of place, with the share of such flows."""
        if (flows := sums[FLOWS]) < _FEWEST_FLOWS:
            return {}
        shares = {}
        for (name, usual), counts in zip(self._usual.items(), sums[DRIFT], strict=True):
            acquitted, flagged = counts[:, : len(usual.shares)]
            # Host context measures an attack's size, and a larger attack is no sign of drift.
            is_size = self._knows_attacks and has_context([name])
            shares[name] = round(
                usual.drift_count(acquitted, None if is_size else flagged) / flows, 3
            )
        worst_first = sorted(shares, key=shares.__getitem__, reverse=True)
        return {name: shares[name] for name in worst_first if shares[name] >= _TELLING_SHARE}


def drift_warnings(shares: dict[str, float], scope: Scope) -> Iterator[ResultWarning]:
    if strange := [f"{name} ({share:.0%} of flows)" for name, share in shares.items()]:
        yield ResultWarning(
            WarningType.DRIFT,
            f"this traffic is unlike the training data in {listing(strange, 5)}; unless attacks "
            "explain that, its scores may mislead, so train the model on local traffic",
            scope,
        )
