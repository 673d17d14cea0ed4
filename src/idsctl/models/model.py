"""A trained model: everything that scoring needs, and how well it did on validation rows.

Field names are keys in model files, so they cannot be renamed.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from idsctl.artifacts import model_file
from idsctl.artifacts.header import Header, Kind, from_builtins, wrong_kind
from idsctl.artifacts.table_reader import find_artifact
from idsctl.diagnostics.warnings import ResultWarning, WarningType
from idsctl.evaluation.evaluator import Evaluation
from idsctl.evaluation.metrics import Metrics
from idsctl.features.encoding import Encoding
from idsctl.features.model_signature import Signature
from idsctl.features.sequences import Sequence
from idsctl.files.input import InputFile
from idsctl.flows.origin import FlowOrigin
from idsctl.models.feature_profile import FeatureProfile
from idsctl.models.predictors import NeuralNetwork, Predictor
from idsctl.models.registry import MODELS, Training
from idsctl.models.thresholds import Calibration
from idsctl.models.training_log import TrainingLog, Tuning
from idsctl.topology.subnets import Partition

SelectionLeakage = Literal["none", "folds", "possible"]
"""Which of a model's results rest on rows that feature selection saw.

`none`: no features were selected. `folds`: the validation rows were reserved, so only
cross-validation does. `possible`: any may, since the rows could not be shown to be reserved.
"""


@dataclass(frozen=True)
class Member:
    """One controller's predictor and threshold. Without a partition, a model has one member."""

    controller: str
    selected: list[str]
    """The features that feature selection chose for it, or else all."""
    predictor: Predictor
    threshold: float
    calibration: Calibration
    history: TrainingLog
    flows: int
    """The number of flows that it was trained on."""


@dataclass(frozen=True)
class Update:
    """One recalibration on local traffic."""

    inputs: str
    flows: int
    left_out: int
    """The unlabelled flows that the model flagged."""
    false_alarms_before: int
    false_alarms_after: int
    """Among the flows that were labelled benign."""


@dataclass(frozen=True)
class Model:
    """A trained model, as its file stores it."""

    model: str
    """Its kind: a key of `MODELS`."""
    features: list[str]
    categories: dict[str, list[str]]
    """As `Encoding.categories`."""
    classes: list[str]
    """Benign comes first."""
    origin: FlowOrigin
    set_aside: dict[str, str]
    """The columns that were excluded from the features, each with the reason."""
    training_flows: int
    members: list[Member]
    partition: Partition | None
    usual: list[FeatureProfile]
    """Each feature's distribution in the training data."""
    training: Training = "all"
    sequence: Sequence | None = None
    tuning: Tuning | None = None
    giveaways: dict[str, float] = field(default_factory=dict)
    """Leaky features: those that nearly decide the label alone, with each one's balanced
    accuracy."""
    conflicts: int = 0
    """Training flows that are alike in every feature to one of another class."""
    updates: list[Update] = field(default_factory=list)
    validation: Evaluation | None = None
    cross_validation: Evaluation | None = None
    selection_leakage: SelectionLeakage = "none"
    input_warnings: list[ResultWarning] = field(default_factory=list)
    """The warnings about the flows that it was trained or recalibrated on."""
    importances: dict[str, float] = field(default_factory=dict)
    """Each feature's share of the mean absolute attribution, largest first. Format 1 has none."""
    fold_metrics: list[Metrics] = field(default_factory=list)
    """The results of each fold of `cross_validation`."""

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise ValueError(f"there is no kind of model called {self.model}")
        names = [member.controller for member in self.members]
        if names != self.partition.controllers.names if self.partition else len(names) != 1:
            raise ValueError("the members are not one for each controller")
        if not all(0 < member.threshold < 1 for member in self.members):
            raise ValueError("a threshold is not between 0 and 1")
        if len(self.usual) != len(self.features):
            raise ValueError("the feature profiles are not one for each feature")
        tokens = {
            it.predictor.tokens if isinstance(it.predictor, NeuralNetwork) else 0
            for it in self.members
        }
        if tokens != {self.sequence.length if self.sequence else 0}:
            raise ValueError("a member does not fit the sequence")

    @property
    def calibrated_on(self) -> int:
        """The number of benign flows whose scores the thresholds rest on."""
        return min(member.calibration.benign_flows for member in self.members)

    def warnings(self) -> list[ResultWarning]:
        """Return the reasons to doubt the model or its results."""
        if self.selection_leakage == "possible":
            leak = (
                "`select` did not reserve the flows that validate this model; "
                "if it was given any of them, the results are optimistic"
            )
        elif self.selection_leakage == "folds" and self.cross_validation:
            leak = (
                "the features were selected on these same flows, and not anew in each fold, "
                "so the cross-validation is optimistic"
            )
        else:
            return self.input_warnings
        return [*self.input_warnings, ResultWarning(WarningType.LEAKAGE, leak)]

    def can_estimate_fpr(self, false_alarm_rate: float) -> bool:
        """Whether this false positive rate is large enough to have been measured."""
        return false_alarm_rate * self.calibrated_on >= 1

    def at_false_alarm_rate(self, false_alarm_rate: float) -> Self:
        """Return the model with thresholds that keep within a false positive rate.

        A rate too small to have been measured never lowers a threshold.
        """
        is_measured = self.can_estimate_fpr(false_alarm_rate)

        def moved(member: Member) -> Member:
            threshold = member.calibration.threshold_at_fpr(false_alarm_rate)
            return replace(member, threshold=max(threshold, 0 if is_measured else member.threshold))

        return replace(self, members=[*map(moved, self.members)])

    @property
    def encoding(self) -> Encoding:
        """How flows become this model's input."""
        return Encoding(self.features, self.categories, self.sequence)

    @property
    def signature(self) -> Signature:
        """The flows that this model can score."""
        return Signature(self.origin, self.encoding, self.classes)


def read_model(file: InputFile) -> tuple[Header, Model]:
    """Read and validate a model file."""
    if artifact := find_artifact(file):
        raise wrong_kind(file.name, artifact.header.kind, Kind.MODEL)
    header, stored = model_file.read_model(file)
    if header.provenance.settings.get("features"):  # Format 1 reserved no rows, and lacks the key.
        stored = {"selection_leakage": "possible"} | stored
    return header, from_builtins(stored, Model, file.name)
