"""What a kind of model is given to fit, and what it gives back."""

from collections.abc import Callable, Collection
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

    def only(self, kept: Array) -> "Rows":
        return Rows(self.features.T.compress(kept, axis=1).T, self.classes[kept])


@dataclass(frozen=True)
class Task:
    training: Rows
    held_out: Rows
    class_count: int
    features: list[str]
    nominal: Collection[str]
    usual: Array
    """Each feature's usual value among benign flows."""
    selected: list[int]
    """The columns that feature selection chose; all of them if there was none."""
    settings: Settings
    advance: Callable[[int, int], None]
    """Call with the steps done and the most there can be."""


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    losses: list[float]
    """The loss on the held-out rows after each step."""
    again: Callable[[Rows], Predictor] | None = None
    """Fits the predictor to keep, on all the rows, once the held-out ones have served."""
