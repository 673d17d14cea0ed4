"""A trained model: everything that scoring needs, and how well it did on held-out rows."""

from dataclasses import dataclass

from idsctl.artifacts import model_file
from idsctl.artifacts.files import InputFile
from idsctl.artifacts.header import Header, Kind, restore, wrong_kind
from idsctl.artifacts.tables import find_artifact
from idsctl.evaluation.scorecard import Evaluation
from idsctl.flows.encoding import Encoding
from idsctl.flows.origin import Origin
from idsctl.models.predictors import Predictor
from idsctl.network.partition import Partition


@dataclass(frozen=True)
class Member:
    """One controller's own model."""

    controller: str
    selected: list[str]
    predictor: Predictor
    threshold: float
    losses: list[float]


@dataclass(frozen=True)
class Model:
    model: str
    features: list[str]
    categories: dict[str, list[str]]
    classes: list[str]
    """Benign comes first."""
    origin: Origin
    set_aside: dict[str, str]
    training_flows: int
    members: list[Member]
    partition: Partition | None
    validation: Evaluation | None = None
    cross_validation: Evaluation | None = None

    def __post_init__(self) -> None:
        names = [member.controller for member in self.members]
        if names != self.partition.controllers.names if self.partition else len(names) != 1:
            raise ValueError("the members are not one for each controller")
        if not all(0 < member.threshold < 1 for member in self.members):
            raise ValueError("a threshold is not between 0 and 1")

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.features, self.categories)


def read_model(file: InputFile) -> tuple[Header, Model]:
    if artifact := find_artifact(file):
        raise wrong_kind(file.name, artifact.header.kind, Kind.MODEL)
    header, stored = model_file.read_model(file)
    return header, restore(stored, Model, file.name)
