"""What a kind of model is given to fit, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

from idsctl.arrays import Array
from idsctl.models.predictors import Predictor
from idsctl.models.registry import Settings


@dataclass(frozen=True)
class Rows:
    features: Array
    """Encoded, of shape (rows, features)."""
    classes: Array
    """0 is benign."""


@dataclass(frozen=True)
class Task:
    training: Rows
    held_out: Rows
    class_count: int
    selected: list[int]
    """The columns that feature selection chose; all of them if there was none."""
    settings: Settings
    advance: Callable[[int, int], None]
    """Call with the steps done and the most there can be."""


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    losses: list[float]
    """The loss on the held-out rows after each step. The predictor is that of the lowest."""
