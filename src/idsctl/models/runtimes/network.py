"""Scoring a stored network with onnxruntime."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import onnxruntime

from idsctl.arrays import Array
from idsctl.models.predictors import Network, Scale

_BATCH_ROWS = 64
"""Small enough for the feature maps to stay in the processor's cache."""
_ERRORS_ONLY = 3


def scaled(features: Array, scales: list[Scale]) -> Array:
    """Map encoded features onto [0, 1], alike in training and scoring. Tokens are left be."""
    result = np.empty(features.shape, np.float32)
    result[:, len(scales) :] = features[:, len(scales) :]
    for column, scale in enumerate(scales):
        result[:, column] = np.interp(features[:, column], scale.points, scale.places)
    return result


def attack_scores(logits: Array) -> Array:
    odds = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    scores: Array = odds[:, 1:].sum(axis=1) / odds.sum(axis=1)
    return scores.astype(np.float32)


class NetworkScorer:
    def __init__(self, network: Network, features: int, classes: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Whole batches are spread over threads instead.
        options.log_severity_level = _ERRORS_ONLY
        self._scales, self._explainer = network.scales, network.explainer
        try:
            self._session = onnxruntime.InferenceSession(
                network.graph, options, providers=["CPUExecutionProvider"]
            )
            trial = self._logits(np.zeros((1, features + network.tokens), np.float32))
        except Exception as error:  # onnxruntime's exceptions share no narrower base.
            raise ValueError("the network cannot be run") from error
        if len(network.scales) != features or trial.shape != (1, classes):
            raise ValueError("the network does not fit the features and classes")

    def judge(self, features: Array, threshold: float) -> tuple[Array, Array]:
        logits = self._logits(features)
        scores = attack_scores(logits)
        return scores, np.where(scores >= threshold, 1 + logits[:, 1:].argmax(axis=1), 0)

    def blame(self, features: Array) -> Array:
        return self._explain(features)

    @cached_property
    def _explain(self) -> Callable[[Array], Array]:
        from idsctl.models.runtimes.forest import explaining  # numba is slow to import.

        return explaining(self._explainer, len(self._scales))

    def _logits(self, features: Array) -> Array:
        """Each distinct row is run once. A flood has few."""
        inputs = scaled(features, self._scales)
        as_bytes = inputs.view(f"V{inputs.shape[1] * inputs.itemsize}").ravel()
        _, firsts, twins = np.unique(as_bytes, return_index=True, return_inverse=True)
        batches = np.split(inputs[firsts], range(_BATCH_ROWS, len(firsts), _BATCH_ROWS))
        logits = [self._session.run(None, {"features": each})[0] for each in batches]
        return np.concatenate(logits)[twins]
