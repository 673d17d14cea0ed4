"""The record of a model's training, which its file keeps for reports. Field names are stored
keys."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Curve:
    """The loss after each epoch or round of one stage of training."""

    stage: str
    held_out: list[float]
    training: list[float] = field(default_factory=list)
    """Recorded for neural networks only."""


@dataclass(frozen=True)
class Multiplications:
    """What `escnn` costs for one flow. The first three count its decomposed convolutions."""

    dense: int
    sparse: int
    """By equation 7, in which a weight of 0 costs nothing."""
    run: int
    """By the stored network, which lacks the pruned bases but multiplies by the other zeros."""
    elsewhere: int
    """In all its other layers."""


@dataclass(frozen=True)
class Backbone:
    """The pretrained weights that `vgg-lstm` was built on, and how much of them it uses."""

    name: str
    architecture: str
    sha256: str
    block: int
    image_size: int


@dataclass(frozen=True)
class TrainingLog:
    """The record of one fit."""

    curves: list[Curve] = field(default_factory=list)
    multiplications: Multiplications | None = None
    backbone: Backbone | None = None
    sample: int | None = None
    """How many flows a neural network learned from, if there was no room for all."""


@dataclass(frozen=True)
class Trial:
    """One fit of a hyperparameter search."""

    knobs: dict[str, int | float]
    """The hyperparameters that were tried."""
    move: str
    """The step of the search that proposed them."""
    error: float
    multiplications: int | None


@dataclass(frozen=True)
class Tuning:
    """A hyperparameter search, and the trial that it chose."""

    method: str
    trials: list[Trial]
    """The first has the default hyperparameters."""
    chosen: int
    pareto: list[int] = field(default_factory=list)
    """Given two objectives, the trials that no other beats in both, from the cheapest up."""
