"""The kinds of model and their settings. A new kind is a file with `fit` and an entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Branch = Literal["both", "vector", "matrix"]
Scaling = Literal["quantile", "min-max"]
Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class Settings:
    model: str = "trees"
    binary: bool = False
    branch: Branch = "both"
    scaling: Scaling = "quantile"
    epochs: int = 40
    device: Device = "auto"
    seed: int = 0
    jobs: int = 1


@dataclass(frozen=True)
class ModelKind:
    module: str
    """Imported only to train, since that brings in a large library."""
    options: tuple[str, ...] = ()
    """The settings that apply to this kind, beyond those that apply to all."""
    reads_unselected: Callable[[Settings], bool] = lambda settings: False
    """Whether the model also takes the features that selection left out."""
    needs_attacks: bool = True
    """If not, it learns from benign and unlabelled flows alone."""


_NETWORK_OPTIONS = ("scaling", "epochs", "device")

MODELS = {
    "trees": ModelKind("idsctl.models.trees"),
    "baseline": ModelKind("idsctl.models.baseline", needs_attacks=False),
    "pcnn": ModelKind(
        "idsctl.models.pcnn",
        options=("branch", *_NETWORK_OPTIONS),
        reads_unselected=lambda settings: settings.branch != "vector",
    ),
}
