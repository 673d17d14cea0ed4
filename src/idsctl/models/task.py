"""What a kind of model is given to fit, and what it gives back."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from idsctl.arrays import Array
from idsctl.flows.encoding import Encoding
from idsctl.flows.sequences import Sequence
from idsctl.flows.shelf import Shelf
from idsctl.models.history import History
from idsctl.models.knobs import Values
from idsctl.models.predictors import Predictor
from idsctl.models.registry import Settings
from idsctl.progress import Progress, silent


@dataclass(frozen=True)
class Rows:
    """Flows with their classes. They are encoded as they are needed, since they may be many."""

    flows: Shelf
    encoding: Encoding
    classes: Array
    """0 is benign."""
    ends: Array | None = None
    """For a federation: the controllers of each flow's source and destination."""

    def __len__(self) -> int:
        return len(self.classes)

    def only(self, kept: Array) -> "Rows":
        ends = None if self.ends is None else self.ends[kept]
        return Rows(self.flows.only(kept), self.encoding, self.classes[kept], ends)

    def pieces(self) -> Iterator[Array]:
        """The features, some rows at a time. Any tokens of a sequence come after them."""
        return map(self.encoding.matrix, self.flows.batches(self.encoding.columns))

    def features(self, numbers: Array | None = None) -> Array:
        """Those of the rows with these numbers, which must differ, or else of all."""
        if numbers is None:
            return self.encoding.matrix(self.flows.select(self.encoding.columns))
        is_taken = np.bincount(numbers, minlength=len(self)) > 0
        taken: Array = self.only(is_taken).features()[np.argsort(np.argsort(numbers))]
        return taken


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
    progress: Progress = silent
    """Call with a stage of training, the steps done and the most there can be."""
    fetched: Any = None
    """What the kind's `fetch` gave."""
    tuned: Values = field(default_factory=dict)
    """The knobs that are not to have their defaults."""
    memo: dict[str, Any] = field(default_factory=dict)
    """Passes costly work from one fit to the next, where they have the same settings."""


@dataclass(frozen=True)
class Fitted:
    predictor: Callable[[], Predictor]
    """Storing takes time, which the trials of a search can save."""
    history: History
    again: Callable[[Rows], Predictor] | None = None
    """Fits the predictor to keep, on all the rows, once the held-out ones have served."""
    judge: Callable[[Array, float], tuple[Array, Array]] | None = None
    """As `Scorer.judge`, if that can be had without the predictor."""
