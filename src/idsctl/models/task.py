"""What a kind of model is given to fit, and what it gives back."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from idsctl.arrays import Array
from idsctl.flows.sequences import Sequence
from idsctl.models.history import History
from idsctl.models.knobs import Values
from idsctl.models.predictors import Predictor
from idsctl.models.registry import Settings
from idsctl.progress import Progress


@dataclass(frozen=True)
class Rows:
    features: Array
    """Encoded, with a row for each flow. Any tokens of a sequence come after the features."""
    classes: Array
    """0 is benign."""
    ends: Array | None = None
    """For a federation: the controllers of each flow's source and destination."""

    def only(self, kept: Array) -> "Rows":
        ends = None if self.ends is None else self.ends[kept]
        return Rows(self.features.T.compress(kept, axis=1).T, self.classes[kept], ends)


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
    sequence: Sequence | None
    settings: Settings
    progress: Progress
    """Call with a stage of training, the steps done and the most there can be."""
    tuned: Values = field(default_factory=dict)
    """The knobs that are not to have their defaults."""
    memo: dict[str, Any] = field(default_factory=dict)
    """Passes costly work from one fit to the next, where they have the same settings."""


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    history: History
    again: Callable[[Rows], Predictor] | None = None
    """Fits the predictor to keep, on all the rows, once the held-out ones have served."""
