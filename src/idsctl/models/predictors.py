"""Learned parameters as plain data, each kind with a runtime that scores it.

Field names and tags are keys in model files, so they cannot be renamed.
"""

from typing import Protocol

from msgspec import Struct

from idsctl._internal.arrays import Array

MAX_LEAVES = 32


class Scorer(Protocol):
    """A runtime that scores encoded flows with one predictor."""

    def predict(self, features: Array, threshold: float) -> tuple[Array, Array]:
        """Return each row's attack score, and its class: 0 unless the score meets the threshold."""

    def attack_probabilities(self, features: Array) -> Array:
        """Return each attack class's probability if the row is an attack: (rows, classes - 1)."""

    def attributions(self, features: Array) -> Array:
        """Return how much each feature added to each row's score, of shape (features, rows)."""


class Forest(Struct, frozen=True):
    """Boosted trees as little-endian arrays, each tree padded to `MAX_LEAVES` entries.

    Leaves are numbered from the left. A row above a split's threshold goes right, which rules out
    the leaves under its left side. The leftmost leaf that no split rules out is the row's.
    """

    outputs: int
    """Tree `t` adds to output `t % outputs`."""
    columns: bytes  # int32, for each split
    thresholds: bytes  # float32, for each split
    ruled_out: bytes  # uint32 with a bit for each leaf, for each split; 0 in the padding
    leaves: bytes  # float32, for each leaf
    targets: bytes = b""
    """If given, an int32 for each leaf, which adds to that output instead."""


class Trees(Struct, frozen=True, tag="trees", tag_field="runtime"):
    """The forests of a `trees` model."""

    detector: Forest
    """The binary classifier, which gives the log-odds of an attack."""
    namer: Forest | None
    """The multiclass head, which chooses among `attack_classes` if there are several."""
    attack_classes: list[int]
    explainer: Forest
    """Has an output for each feature: its attribution, in log-odds."""

    def scorer(self, features: int, classes: int) -> Scorer:
        """Build the runtime for that many features and classes."""
        from idsctl.models.inference.trees import TreesScorer

        return TreesScorer(self, features, classes)


class FeatureScale(Struct, frozen=True):
    """A piecewise linear map of one feature onto [0, 1]."""

    points: list[float]
    places: list[float]
    """The scaled value at each of `points`."""


class NeuralNetwork(Struct, frozen=True, tag="onnx", tag_field="runtime"):
    """A neural network as ONNX, with the scaling of its inputs."""

    scales: list[FeatureScale]
    tokens: int
    """The length of the sequence that follows the features, or 0."""
    graph: bytes
    """ONNX with its weights, from the scaled features and tokens to a logit for each class."""
    explainer: Forest
    """As `Trees.explainer`, from surrogate trees that were fitted to the network's scores."""

    def scorer(self, features: int, classes: int) -> Scorer:
        """Build the runtime for that many features and classes."""
        from idsctl.models.inference.onnx import OnnxScorer

        return OnnxScorer(self, features, classes)


class NumericAxis(Struct, frozen=True):
    """A numeric feature's axis: its logarithm in `unit`s, less `mean`, over `spread`."""

    column: int
    unit: float
    mean: float
    spread: float
    weight: float


class CategoricalAxes(Struct, frozen=True):
    """A categorical feature's axes: one for each common value, and one for any unseen value."""

    column: int
    common: list[float]
    seen: list[float]
    weight: float


class KMeansModel(Struct, frozen=True, tag="habits", tag_field="runtime"):
    """The k-means centroids of a `baseline` model, and the space that they lie in."""

    quantities: list[NumericAxis]
    """The numeric features."""
    nominals: list[CategoricalAxes]
    """The categorical features."""
    centres: bytes
    """The centroids, as little-endian float32 of shape (centroids, axes)."""
    repetition: list[int]
    """The columns that count how often a flow's source has just done the same."""
    crowding: list[int]
    """The columns that count the destination's clients (its fan-in). They count only against a flow
    that is further than `familiar` from every centroid, since a flooded server has its usual
    clients too."""
    familiar: float = 0
    """The 99th percentile of the training flows' distances from their nearest centroids."""

    def scorer(self, features: int, classes: int) -> Scorer:
        """Build the runtime for that many features and classes."""
        from idsctl.models.inference.kmeans import KMeansScorer

        return KMeansScorer(self, features, classes)


Predictor = Trees | NeuralNetwork | KMeansModel
"""`scorer` raises ValueError if the data does not fit that many features and classes."""
