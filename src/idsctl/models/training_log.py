"""How a model came about, which its file keeps for the report."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Curve:
    """The loss after each epoch or round of one stage of training."""

    stage: str
    held_out: list[float]
    training: list[float] = field(default_factory=list)
    """For networks alone."""


@dataclass(frozen=True)
class Multiplications:
    """For one flow. The first three are those of the convolutions that are decomposed."""

    dense: int
    sparse: int
    """By equation 7, in which a weight of 0 costs nothing."""
    run: int
    """By the stored network, which lacks the pruned bases but multiplies by the other zeros."""
    elsewhere: int


@dataclass(frozen=True)
class Backbone:
    name: str
    architecture: str
    sha256: str
    block: int
    image_size: int


@dataclass(frozen=True)
class TrainingLog:
    curves: list[Curve] = field(default_factory=list)
    multiplications: Multiplications | None = None
    backbone: Backbone | None = None
    sample: int | None = None
    """The flows that a network learned from, if there was no room for all."""


@dataclass(frozen=True)
class Trial:
    knobs: dict[str, int | float]
    move: str
    """What led the search to try them."""
    error: float
    multiplications: int | None


@dataclass(frozen=True)
class Tuning:
    method: str
    trials: list[Trial]
    """The first has the default knobs."""
    chosen: int
    pareto: list[int] = field(default_factory=list)
    """Given two aims, the trials that no other beats in both, from the cheapest up."""
