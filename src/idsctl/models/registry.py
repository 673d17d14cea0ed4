"""The kinds of model and their settings. A new kind is a file with `fit` and an entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Literal

Branch = Literal["both", "vector", "matrix"]
Scaling = Literal["quantile", "min-max"]
Device = Literal["auto", "cpu", "cuda"]
Search = Literal["fish swarm", "NSGA-II"]
Training = Literal["all", "own", "federated"]
Subject = Literal["actions", "packets"]


@dataclass(frozen=True)
class ModelSettings:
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
    module: str
    """Imported only to train, since that brings in a large library."""
    options: tuple[str, ...] = ()
    """The settings that apply to this kind, beyond those that apply to all."""
    reads_unselected: Callable[[ModelSettings], bool] = lambda settings: False
    """Whether the model also takes the features that selection left out."""
    needs_attacks: bool = True
    """If not, it learns from benign and unlabelled flows alone."""
    reads: Subject | None = None
    """The sequence that it takes beside the features, where flows have it."""
    search: Search | None = "fish swarm"
    """What tunes the `Hyperparameters` of its module."""
    slice_rows: int = 1 << 15
    """Flows to score at once: worth a thread's while, but few enough for each to get some."""
    fetch: Callable[[ModelSettings], object] = lambda settings: None
    """Gets what it does not learn, once for all fits, wherever those run."""

    @property
    def is_network(self) -> bool:
        return "epochs" in self.options


_NETWORK_OPTIONS = ("scaling", "epochs", "device")

MODELS = {
    "trees": ModelKind("idsctl.models.trees.classifier"),
    "baseline": ModelKind(
        "idsctl.models.kmeans_anomaly", needs_attacks=False, search=None, slice_rows=1 << 14
    ),
    "pcnn": ModelKind(
        "idsctl.models.neural.pcnn",
        options=("branch", *_NETWORK_OPTIONS),
        reads_unselected=lambda settings: settings.branch != "vector",
    ),
    "ocae": ModelKind("idsctl.models.neural.ocae", _NETWORK_OPTIONS),
    "escnn": ModelKind(
        "idsctl.models.neural.escnn",
        ("dense", *_NETWORK_OPTIONS),
        reads="actions",
        search="NSGA-II",
    ),
    "vgg-lstm": ModelKind(
        "idsctl.models.neural.vgg_lstm",
        options=("backbone", "image_size", "block", *_NETWORK_OPTIONS),
        reads="packets",
        slice_rows=1 << 11,
        fetch=lambda it: import_module("idsctl.models.neural.vgg_backbone").Vgg(
            it.backbone, it.block
        ),
    ),
}
