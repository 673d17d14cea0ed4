"""Trained models as plain data. Each kind of data has a runtime that scores it."""

from typing import Protocol

from msgspec import Struct

from idsctl.arrays import Array

MOST_LEAVES = 32


class Scorer(Protocol):
    def judge(self, features: Array, threshold: float) -> tuple[Array, Array]:
        """Return each row's attack score, and its class: 0 unless the score meets the threshold."""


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


class Trees(Struct, frozen=True, tag="trees", tag_field="runtime"):
    detector: Forest
    """Gives the log-odds of an attack."""
    namer: Forest | None
    """Chooses among `attack_classes`, if there are several."""
    attack_classes: list[int]

    def scorer(self, features: int, classes: int) -> Scorer:
        from idsctl.models.runtimes.forest import TreesScorer

        return TreesScorer(self, features, classes)


class Scale(Struct, frozen=True):
    """A piecewise linear map of one feature onto [0, 1]."""

    points: list[float]
    places: list[float]


class Network(Struct, frozen=True, tag="onnx", tag_field="runtime"):
    scales: list[Scale]
    graph: bytes
    """ONNX with its weights, from the scaled features to a logit for each class."""

    def scorer(self, features: int, classes: int) -> Scorer:
        from idsctl.models.runtimes.network import NetworkScorer

        return NetworkScorer(self, features, classes)


Predictor = Trees | Network
"""`scorer` raises ValueError if the data does not fit that many features and classes."""
