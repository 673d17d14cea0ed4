"""Labelled flows in memory, checked to be something a model can learn from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl.arrays import Array, distinct
from idsctl.errors import TrainingError, listing
from idsctl.flows.features import find_features
from idsctl.flows.labels import BENIGN
from idsctl.flows.origin import Origin


@dataclass(frozen=True)
class Examples:
    name: str
    flows: pa.Table
    origin: Origin
    features: list[str]
    set_aside: dict[str, str]

    @classmethod
    def of(cls, name: str, flows: pa.Table, origin: Origin) -> Self:
        if flows["label"].null_count:
            flows = flows.filter(pc.is_valid(flows["label"]))
        _check_classes(name, flows)
        candidates = find_features(flows, origin)
        if not candidates.features:
            reasons = listing(f"{each} is {why}" for each, why in candidates.set_aside.items())
            raise TrainingError(f"{name}: no column can serve as a feature. {reasons}".strip())
        return cls(name, flows, origin, candidates.features, candidates.set_aside)

    def classes(self) -> tuple[list[str], Array]:
        """Return the class names, benign first, and each flow's position among them."""
        found, rows = distinct(self.flows["label"])
        names = [BENIGN, *sorted(set(found) - {BENIGN})]
        position = {name: index for index, name in enumerate(names)}
        return names, np.array([position[name] for name in found])[rows]


def _check_classes(name: str, flows: pa.Table) -> None:
    classes = sorted(pc.unique(flows["label"]).to_pylist())
    if not classes:
        raise TrainingError(
            f"{name}: no flow has a label; name a table's label column with --label-column, "
            "or label a capture with --labels"
        )
    if len(classes) == 1:
        raise TrainingError(
            f"{name}: only one class is present ({classes[0]}); "
            "learning needs both benign flows and attacks"
        )
    if BENIGN not in classes:
        raise TrainingError(
            f"{name}: none of the classes is recognisably benign ({listing(classes)}); "
            "name the normal one with --benign"
        )
