"""Cooperative intrusion detection over flow tables and packet captures.

Each subcommand is a function of the same name: `prepare`, `select`, `train`, `partition`, `detect`,
`vote` and `report`. `load_model` reads a model's file, and `FlowClassifier` offers every kind of
model to scikit-learn. docs/python.md shows their use, and docs/architecture.md the packages.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from idsctl._internal.process import configure_libraries
from idsctl.errors import IdsctlError, IdsctlWarning, InputError, TrainingError, UsageError

if TYPE_CHECKING:
    from idsctl.api.commands import detect, partition, prepare, report, select, train, vote
    from idsctl.api.estimator import FlowClassifier
    from idsctl.api.model import TrainedModel, load_model
    from idsctl.api.report import Report
    from idsctl.findings import Finding

__version__ = "0.1.0"
__all__ = [
    "Finding",
    "FlowClassifier",
    "IdsctlError",
    "IdsctlWarning",
    "InputError",
    "Report",
    "TrainedModel",
    "TrainingError",
    "UsageError",
    "detect",
    "load_model",
    "partition",
    "prepare",
    "report",
    "select",
    "train",
    "vote",
]

_MODULES = {
    "Finding": "findings",
    "FlowClassifier": "api.estimator",
    "Report": "api.report",
    "TrainedModel": "api.model",
    "load_model": "api.model",
}


def __getattr__(name: str) -> Any:
    """Import the API when it is first used, since its libraries are slow to load."""
    if name not in __all__:
        raise AttributeError(f"module 'idsctl' has no attribute '{name}'")
    return getattr(import_module(f"idsctl.{_MODULES.get(name, 'api.commands')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


configure_libraries()  # Here, since a command, a program and a worker all import this first.
