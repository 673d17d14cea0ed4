"""Trained models as plain data. Each kind of data has a runtime that scores it."""

from typing import Protocol

from msgspec import Struct

from idsctl._internal.arrays import Array

MOST_LEAVES = 32


class Scorer(Protocol):
    def predict(self, features: Array, threshold: float) -> tuple[Array, Array]:
        """Return each row's attack score, and its class: 0 unless the score meets the threshold."""

    def attributions(self, features: Array) -> Array:
        """How much each feature added to each row's score, of shape (features, rows)."""


class Forest(Struct, frozen=True):
    """Boosted trees as little-endian arrays, each tree padded to `MOST_LEAVES` entries.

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
    detector: Forest
    """Gives the log-odds of an attack."""
    namer: Forest | None
    """Chooses among `attack_classes`, if there are several."""
    attack_classes: list[int]
    explainer: Forest
    """Has an output for each feature: its part in the log-odds."""

    def scorer(self, features: int, classes: int) -> Scorer:
        from idsctl.models.inference.trees import TreesScorer

        return TreesScorer(self, features, classes)


class Scale(Struct, frozen=True):
    """A piecewise linear map of one feature onto [0, 1]."""

    points: list[float]
    places: list[float]


class NeuralNetwork(Struct, frozen=True, tag="onnx", tag_field="runtime"):
    scales: list[Scale]
    tokens: int
    graph: bytes
    """ONNX with its weights, from the scaled features and tokens to a logit for each class."""
    explainer: Forest
    """As that of `Trees`. It is learned from the finished network."""

    def scorer(self, features: int, classes: int) -> Scorer:
        from idsctl.models.inference.onnx import NetworkScorer

        return NetworkScorer(self, features, classes)


class Quantity(Struct, frozen=True):
    """One axis: the logarithm of a feature in `unit`s, less `mean`, over `spread`."""

    column: int
    unit: float
    mean: float
    spread: float
    weight: float


class Nominal(Struct, frozen=True):
    """An axis for each common value of a feature, and one for any that was never seen."""

    column: int
    common: list[float]
    seen: list[float]
    weight: float


class KMeansModel(Struct, frozen=True, tag="habits", tag_field="runtime"):
    quantities: list[Quantity]
    nominals: list[Nominal]
    centres: bytes
    """Little-endian float32 of shape (habits, axes)."""
    repetition: list[int]
    """The columns that count how often a flow's source has just done the like."""
    crowding: list[int]
    """Those that count the destination's visitors. They tell only against a flow that is further
    than `familiar` from every habit, since a flooded server has its usual clients too."""
    familiar: float = 0

    def scorer(self, features: int, classes: int) -> Scorer:
        from idsctl.models.inference.kmeans import HabitsScorer

        return HabitsScorer(self, features, classes)


Predictor = Trees | NeuralNetwork | KMeansModel
"""`scorer` raises ValueError if the data does not fit that many features and classes."""
