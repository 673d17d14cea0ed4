"""Scoring a stored network with onnxruntime."""

import numpy as np
import onnxruntime

from idsctl._internal.arrays import Array, factorize_rows
from idsctl.models.inference.scaling import Scaler
from idsctl.models.inference.trees import explaining
from idsctl.models.predictors import NeuralNetwork

_BATCH_ROWS = 64
"""Small enough for the feature maps to stay in the processor's cache."""
_ERRORS_ONLY = 3

onnxruntime.disable_telemetry_events()  # A program may have loaded it before it imported idsctl.


def judged(logits: Array, threshold: float) -> tuple[Array, Array]:
    """As `Scorer.judge`."""
    by_class = np.ascontiguousarray(logits.T, np.float64)
    odds = np.exp(by_class - by_class.max(axis=0))
    scores = (odds[1:].sum(axis=0) / odds.sum(axis=0)).astype(np.float32)
    return scores, np.where(scores >= threshold, 1 + logits[:, 1:].argmax(axis=1), 0)


class NetworkScorer:
    def __init__(self, network: NeuralNetwork, features: int, classes: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Whole batches are spread over threads instead.
        options.log_severity_level = _ERRORS_ONLY
        if len(network.scales) != features:
            raise ValueError("the network does not fit the features")
        self._scale, self._explain = Scaler(network.scales), explaining(network.explainer, features)
        try:
            self._session = onnxruntime.InferenceSession(
                network.graph, options, providers=["CPUExecutionProvider"]
            )
            trial = self._logits(np.zeros((1, features + network.tokens), np.float32))
        except Exception as error:  # onnxruntime's exceptions share no narrower base.
            raise ValueError("the network cannot be run") from error
        if trial.shape != (1, classes):
            raise ValueError("the network does not fit the classes")

    def predict(self, features: Array, threshold: float) -> tuple[Array, Array]:
        return judged(self._logits(features), threshold)

    def attributions(self, features: Array) -> Array:
        return self._explain(features)

    def _logits(self, features: Array) -> Array:
        """Each distinct row is run once. A flood has few."""
        inputs, twins = factorize_rows(self._scale(features))
        batches = np.split(inputs, range(_BATCH_ROWS, len(inputs), _BATCH_ROWS))
        logits = [self._session.run(None, {"features": each})[0] for each in batches]
        return np.concatenate(logits)[twins]
