"""The kinds of model and their settings. A new kind is a file with `fit` and an entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Literal

Branch = Literal["both", "vector", "matrix"]
Scaling = Literal["quantile", "min-max"]
Device = Literal["auto", "cpu", "cuda"]
TuningMethod = Literal["fish swarm", "NSGA-II"]
Training = Literal["all", "own", "federated"]
SequenceKind = Literal["actions", "packets"]


@dataclass(frozen=True)
class ModelSettings:
    """The options of `train` that shape a model. The field names are stored in its provenance."""

    model: str = "trees"
    binary: bool = False
    training: Training = "all"
    branch: Branch = "both"
    scaling: Scaling = "quantile"
    epochs: int = 40
    device: Device = "auto"
    dense: bool = False
    backbone: str = "timm/vgg19.tv_in1k"
    image_size: int = 32
    block: int = 2
    tune: bool = False
    trials: int = 24
    minutes: float | None = None
    seed: int = 0
    jobs: int = 1


@dataclass(frozen=True)
class ModelKind:
    """What the rest of idsctl needs to know about a kind of model without importing it."""

    module: str
    """The module with `fit`. It is imported only to train, since it loads a large library."""
    options: tuple[str, ...] = ()
    """The settings that apply to this kind, beyond those that apply to all."""
    is_neural: bool = False
    """Whether it is a neural network, which torch trains."""
    reads_unselected: Callable[[ModelSettings], bool] = lambda settings: False
    """Whether the model also takes the features that selection left out."""
    needs_attacks: bool = True
    """Whether it is supervised. If not, it learns from benign and unlabelled flows alone."""
    reads: SequenceKind | None = None
    """The sequence that it takes beside the features, where flows have it."""
    tuning_method: TuningMethod | None = "fish swarm"
    """The search that tunes the `Hyperparameters` of its module."""
    slice_rows: int = 1 << 15
    """Flows to score at once: worth a thread's while, but few enough for each to get some."""
    load_pretrained: Callable[[ModelSettings], object] = lambda settings: None
    """Loads any pretrained weights, once for all fits, wherever those run."""


_NEURAL_OPTIONS = ("scaling", "epochs", "device")

MODELS = {
    "trees": ModelKind("idsctl.models.trees.classifier"),
    "baseline": ModelKind(
        "idsctl.models.kmeans_anomaly", needs_attacks=False, tuning_method=None, slice_rows=1 << 14
    ),
    "pcnn": ModelKind(
        "idsctl.models.neural.pcnn",
        options=("branch", *_NEURAL_OPTIONS),
        is_neural=True,
        reads_unselected=lambda settings: settings.branch != "vector",
    ),
    "ocae": ModelKind("idsctl.models.neural.ocae", _NEURAL_OPTIONS, is_neural=True),
    "escnn": ModelKind(
        "idsctl.models.neural.escnn",
        ("dense", *_NEURAL_OPTIONS),
        is_neural=True,
        reads="actions",
        tuning_method="NSGA-II",
    ),
    "vgg-lstm": ModelKind(
        "idsctl.models.neural.vgg_lstm",
        options=("backbone", "image_size", "block", *_NEURAL_OPTIONS),
        is_neural=True,
        reads="packets",
        slice_rows=1 << 11,
        load_pretrained=lambda it: import_module("idsctl.models.neural.vgg_backbone").Vgg(
            it.backbone, it.block
        ),
    ),
}
