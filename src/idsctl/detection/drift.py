"""Noticing traffic that is unlike the training data, on which scores mean little."""

from threading import Lock

import numpy as np

from idsctl.arrays import Array
from idsctl.errors import listing
from idsctl.models.model import Model

_SAMPLED_ROWS = 256
"""Of each slice of flows."""
_FEWEST_FLOWS = 30
_TELLING_SHARE = 0.3


class Drift:
    def __init__(self, model: Model) -> None:
        self._usual = dict(zip(model.features, model.usual, strict=True))
        self._counts = [np.zeros((2, len(usual.shares))) for usual in model.usual]
        self._flows = 0
        self._lock = Lock()

    def add(self, features: Array, flagged: Array) -> None:
        rows = np.random.default_rng(0).permutation(len(flagged))[:_SAMPLED_ROWS]
        verdicts, weight = flagged[rows].astype(int), len(flagged) / len(rows)
        with self._lock:
            self._flows += len(flagged)
            for usual, counts, values in zip(
                self._usual.values(), self._counts, features[rows].T, strict=True
            ):
                np.add.at(counts, (verdicts, usual.bins(values)), weight)

    def features(self) -> dict[str, float]:
        """Those in which many flows are out of place, with the share of such flows."""
        if self._flows < _FEWEST_FLOWS:
            return {}
        shares = {
            name: round(usual.strays(*counts) / self._flows, 3)
            for (name, usual), counts in zip(self._usual.items(), self._counts, strict=True)
        }
        worst_first = sorted(shares, key=shares.__getitem__, reverse=True)
        return {name: shares[name] for name in worst_first if shares[name] >= _TELLING_SHARE}

    def notes(self) -> list[str]:
        strange = [f"{name} ({share:.0%} of flows)" for name, share in self.features().items()]
        if not strange:
            return []
        return [
            f"this traffic is unlike the training data in {listing(strange, 5)}; unless attacks "
            "explain that, its scores may mislead, and the model should be trained on local traffic"
        ]
