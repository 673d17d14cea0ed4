"""What is to be trained: the kind of model, its members, their features and the classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.errors import InputError, TrainingError, listing
from idsctl.feature_selection.result import Selection
from idsctl.features.dataset import Dataset
from idsctl.features.sequences import ACTIONS_KEPT, Sequence
from idsctl.flows.columns import name_key
from idsctl.flows.labels import ANOMALY, ATTACK, BENIGN
from idsctl.models.registry import MODELS, ModelKind, ModelSettings
from idsctl.topology.subnets import Partition

MAX_CLASSES = 200


@dataclass(frozen=True)
class TrainConfig:
    """A model's settings, with any selected features and any partition among controllers."""

    settings: ModelSettings
    selection: Selection | None = None
    partition: Partition | None = None

    @cached_property
    def pretrained(self) -> object:
        """Any pretrained weights, which are loaded once for all fits."""
        return self.kind.load_pretrained(self.settings)

    @property
    def kind(self) -> ModelKind:
        """The registry's entry for the kind of model."""
        return MODELS[self.settings.model]

    def selected(self, dataset: Dataset) -> dict[str, list[str]]:
        """Return each member's features. A lone member is named after its kind of model."""
        names = self.partition.controllers.names if self.partition else [self.settings.model]
        if self.selection is None:
            return dict.fromkeys(names, dataset.features)
        spellings = {name_key(feature): feature for feature in dataset.features}
        chosen = {name: self.selection.selected_for(name) for name in names}
        wanted = {feature for features in chosen.values() for feature in features}
        if missing := sorted(feature for feature in wanted if name_key(feature) not in spellings):
            raise InputError(
                f"{dataset.name}: selected features are missing here: {listing(missing)}; "
                "run `idsctl select` on these flows"
            )
        return {name: [spellings[name_key(feature)] for feature in chosen[name]] for name in names}

    def features(self, dataset: Dataset) -> list[str]:
        """Return the features that any member reads."""
        if self.kind.reads_unselected(self.settings):
            return dataset.features
        wanted = {feature for features in self.selected(dataset).values() for feature in features}
        return [feature for feature in dataset.features if feature in wanted]

    def sequence(self, dataset: Dataset) -> Sequence | None:
        """Return what the model reads beside the features, if these flows have it."""
        subject = self.kind.reads
        length = dataset.origin.packets if subject == "packets" else ACTIONS_KEPT
        sequence = Sequence(subject, length) if subject and length else None
        return sequence if sequence and sequence.is_in(dataset.flows.schema) else None

    def classes(self, dataset: Dataset) -> tuple[list[str], Array]:
        """Return the names of the classes to learn, and each flow's position among them."""
        names, classes = dataset.classes()
        if self.settings.binary or not self.kind.needs_attacks:
            return [BENIGN, ATTACK if self.kind.needs_attacks else ANOMALY], np.minimum(classes, 1)
        if len(names) > MAX_CLASSES:
            raise TrainingError(
                f"{dataset.name}: the label has {len(names):,} classes, and {MAX_CLASSES} is the "
                "most; check --label-column, or train with --binary"
            )
        return names, classes
