"""What a kind of model is given to fit, and what it gives back."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from idsctl._internal.arrays import Array
from idsctl.diagnostics.progress import Progress, silent
from idsctl.features.dataset import EncodedDataset
from idsctl.features.sequences import Sequence
from idsctl.models.hyperparameters import Values
from idsctl.models.predictors import Predictor
from idsctl.models.registry import ModelSettings
from idsctl.models.training_log import TrainingLog


@dataclass(frozen=True)
class FitContext:
    training: EncodedDataset
    held_out: EncodedDataset
    class_count: int
    features: list[str]
    nominal: Collection[str]
    usual: Array
    """Each feature's usual value among benign flows."""
    selected: list[int]
    """The columns that feature selection chose; all of them if there was none."""
    sequence: Sequence | None
    settings: ModelSettings
    progress: Progress = silent
    """Call with a stage of training, the steps done and the most there can be."""
    fetched: Any = None
    """What the kind's `fetch` gave."""
    tuned: Values = field(default_factory=dict)
    """The knobs that are not to have their defaults."""
    memo: dict[str, Any] = field(default_factory=dict)
    """Passes costly work from one fit to the next, where they have the same settings."""


@dataclass(frozen=True)
class FitResult:
    predictor: Callable[[], Predictor]
    """Storing takes time, which the trials of a search can save."""
    history: TrainingLog
    again: Callable[[EncodedDataset], Predictor] | None = None
    """Fits the predictor to keep, on all the rows, once the held-out ones have served."""
    predict: Callable[[Array, float], tuple[Array, Array]] | None = None
    """As `Scorer.judge`, if that can be had without the predictor."""
