"""What a kind of model is given to fit, and what it returns.

Each kind is a module with `fit(context: FitContext) -> FitResult`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from idsctl._internal.arrays import Array
from idsctl.diagnostics.progress import Progress, silent
from idsctl.features.dataset import EncodedDataset
from idsctl.features.sequences import Sequence
from idsctl.models.hyperparameters import HyperparameterValues
from idsctl.models.predictors import Predictor
from idsctl.models.registry import ModelSettings
from idsctl.models.training_log import TrainingLog


@dataclass(frozen=True)
class FitContext:
    """The data and settings for one fit."""

    training: EncodedDataset
    held_out: EncodedDataset
    """The validation rows, for early stopping."""
    class_count: int
    features: list[str]
    categorical: Collection[str]
    reference: Array
    """Each feature's typical value among benign flows. Attributions are relative to these."""
    selected: list[int]
    """The columns that feature selection chose; all of them if there was none."""
    sequence: Sequence | None
    settings: ModelSettings
    progress: Progress = silent
    """Call with a stage of training, the steps done and the most there can be."""
    pretrained: Any = None
    """What `ModelKind.load_pretrained` returned."""
    hyperparameters: HyperparameterValues = field(default_factory=dict)
    """The hyperparameters that differ from their defaults."""
    cache: dict[str, Any] = field(default_factory=dict)
    """Passes costly work from one fit to the next, where they have the same settings."""


@dataclass(frozen=True)
class FitResult:
    """A fitted model that has not yet been exported."""

    export: Callable[[], Predictor]
    """Converts the model to its stored form. That takes time, which tuning trials can save."""
    log: TrainingLog
    refit: Callable[[EncodedDataset], Predictor] | None = None
    """Fits the final predictor on all the rows, once the held-out ones have served."""
    predict: Callable[[Array, float], tuple[Array, Array]] | None = None
    """As `Scorer.predict`, if scores can be had without exporting."""
