"""Scoring a stored neural network with onnxruntime."""

import numpy as np
import onnxruntime

from idsctl._internal.arrays import Array, factorize_rows
from idsctl.models.inference.scaling import Scaler
from idsctl.models.inference.trees import attribution_function, softmax
from idsctl.models.predictors import NeuralNetwork

_BATCH_ROWS = 64
"""Small enough for the feature maps to stay in the processor's cache."""
_ERRORS_ONLY = 3

onnxruntime.disable_telemetry_events()  # A program may have loaded it before it imported idsctl.


def predict_from_logits(logits: Array, threshold: float) -> tuple[Array, Array]:
    """Return what `Scorer.predict` does, given a logit for each row and class."""
    by_class = np.ascontiguousarray(logits.T, np.float64)
    odds = np.exp(by_class - by_class.max(axis=0))
    scores = (odds[1:].sum(axis=0) / odds.sum(axis=0)).astype(np.float32)
    return scores, np.where(scores >= threshold, 1 + logits[:, 1:].argmax(axis=1), 0)


class OnnxScorer:
    """The `Scorer` of a neural network."""

    def __init__(self, network: NeuralNetwork, features: int, classes: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Whole batches are spread over threads instead.
        options.log_severity_level = _ERRORS_ONLY
        if len(network.scales) != features:
            raise ValueError("the neural network does not fit the features")
        self._scale, self._explain = (
            Scaler(network.scales),
            attribution_function(network.explainer, features),
        )
        try:
            self._session = onnxruntime.InferenceSession(
                network.graph, options, providers=["CPUExecutionProvider"]
            )
            probe = self._logits(np.zeros((1, features + network.tokens), np.float32))
        except Exception as error:  # onnxruntime's exceptions share no narrower base.
            raise ValueError("the neural network cannot be run") from error
        if probe.shape != (1, classes):
            raise ValueError("the neural network does not fit the classes")

    def predict(self, features: Array, threshold: float) -> tuple[Array, Array]:
        """Return each row's attack score, and its class if that meets the threshold."""
        return predict_from_logits(self._logits(features), threshold)

    def attack_probabilities(self, features: Array) -> Array:
        """Return the softmax of the attack classes' logits."""
        return softmax(self._logits(features)[:, 1:])

    def attributions(self, features: Array) -> Array:
        """Return the surrogate trees' attributions, of shape (features, rows)."""
        return self._explain(features)

    def _logits(self, features: Array) -> Array:
        """Each distinct row is run once. A flood has few."""
        inputs, distinct_of_row = factorize_rows(self._scale(features))
        batches = np.split(inputs, range(_BATCH_ROWS, len(inputs), _BATCH_ROWS))
        logits = [self._session.run(None, {"features": each})[0] for each in batches]
        return np.concatenate(logits)[distinct_of_row]
