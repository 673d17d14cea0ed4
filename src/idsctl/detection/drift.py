"""Drift: traffic that is unlike a model's training data, on which its scores mean little."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import Array, has_numbers
from idsctl.diagnostics.warnings import ResultWarning, Scope, WarningType
from idsctl.errors import listing
from idsctl.flows.columns import has_context
from idsctl.flows.labels import ANOMALY
from idsctl.flows.origin import CAPTURE, Profile
from idsctl.models.model import Model
from idsctl.voting.majority import majority_of_scores

_SAMPLED_ROWS = 512
"""Of each slice of flows."""
_MIN_FLOWS = 30
_MIN_SHARE = 0.3
"""Of the flows that must be out of place in a feature for it to have drifted."""


@dataclass(frozen=True)
class DriftCounts:
    """Counts of scored flows, which add up over the slices of a run."""

    flows: int = 0
    single_packet_flows: int = 0
    histograms: Array | float = 0.0
    """Flows by feature, verdict and bin, as estimated from a sample."""

    def __add__(self, other: Self) -> "DriftCounts":
        return DriftCounts(
            self.flows + other.flows,
            self.single_packet_flows + other.single_packet_flows,
            self.histograms + other.histograms,
        )


class DriftMonitor:
    """Compares the features of scored flows with their distributions in training."""

    def __init__(self, model: Model) -> None:
        self._profiles = dict(zip(model.features, model.usual, strict=True))
        self._knows_attacks = ANOMALY not in model.classes
        self._bins = max(len(profile.shares) for profile in model.usual)
        origin = model.origin
        self._is_of_cic = origin.profile == Profile.CIC_LEGACY and origin.layout != CAPTURE

    def count(
        self, flows: pa.RecordBatch, features: Array, scores: Array, thresholds: Array, votes: Array
    ) -> DriftCounts:
        """Count one slice of flows. The last three arguments are those of the majority vote."""
        sampled = min(len(flows), _SAMPLED_ROWS)
        rows = np.random.default_rng(0).choice(len(flows), sampled, replace=False)
        flagged = majority_of_scores(scores[rows], thresholds, votes[rows])
        columns = zip(self._profiles.values(), features[rows].T, strict=True)
        cells = np.array([profile.bins(values) for profile, values in columns])
        cells += self._bins * (flagged + 2 * np.arange(len(cells))[:, None])
        counts = np.bincount(cells.ravel(), minlength=2 * self._bins * len(cells))
        histograms = counts.reshape(len(cells), 2, self._bins) * len(flows) / sampled
        is_counted = self._is_of_cic and has_numbers(flows.schema, "total_packets")
        single = pc.equal(flows["total_packets"], 1).true_count if is_counted else 0
        return DriftCounts(len(flows), single, histograms)

    def drifted_features(self, counts: DriftCounts) -> dict[str, float]:
        """Return the features in which many flows are out of place, with the share of those."""
        if counts.flows < _MIN_FLOWS:
            return {}
        shares, histograms = {}, np.asarray(counts.histograms)
        for (name, profile), histogram in zip(self._profiles.items(), histograms, strict=True):
            benign, flagged = histogram[:, : len(profile.shares)]
            # Host context measures an attack's size, and a larger attack is no sign of drift.
            is_size = self._knows_attacks and has_context([name])
            drifted = profile.drift_count(benign, None if is_size else flagged)
            shares[name] = round(drifted / counts.flows, 3)
        worst_first = sorted(shares, key=shares.__getitem__, reverse=True)
        return {name: shares[name] for name in worst_first if shares[name] >= _MIN_SHARE}

    def warnings(self, counts: DriftCounts, scope: Scope) -> Iterator[ResultWarning]:
        """Warn of drift, and of flows that the training data cannot have held."""
        shares = self.drifted_features(counts)
        if drifted := [f"{name} ({share:.0%} of flows)" for name, share in shares.items()]:
            yield ResultWarning(
                WarningType.DRIFT,
                f"this traffic is unlike the training data in {listing(drifted, 5)}; unless "
                "attacks explain that, its scores may mislead, so train the model on local traffic",
                scope,
            )
        if counts.single_packet_flows:
            yield ResultWarning(
                WarningType.OUTSIDE_TRAINING,
                f"{counts.single_packet_flows:,} flows of one packet are outside the training "
                "data, since CICFlowMeter drops such flows; their scores are not to be trusted",
                scope,
            )
