"""Flows in memory, checked to be something a model can learn from."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl.arrays import Array, distinct
from idsctl.errors import TrainingError, listing
from idsctl.flows.features import find_features
from idsctl.flows.labels import BENIGN
from idsctl.flows.origin import Origin
from idsctl.flows.shelf import Shelf


@dataclass(frozen=True)
class Examples:
    name: str
    flows: Shelf
    origin: Origin
    features: list[str]
    set_aside: dict[str, str]
    inputs: Array
    """For each flow, the number of the input that it came from."""

    @classmethod
    def of(cls, name: str, flows: Shelf, origin: Origin, inputs: Array) -> Self:
        candidates = find_features(flows, origin)
        if not candidates.features:
            reasons = listing(f"{each} is {why}" for each, why in candidates.set_aside.items())
            raise TrainingError(f"{name}: no column can serve as a feature. {reasons}".strip())
        return cls(name, flows, origin, candidates.features, candidates.set_aside, inputs)

    def only(self, kept: Array) -> Self:
        if kept.all():
            return self
        return replace(self, flows=self.flows.only(kept), inputs=self.inputs[kept])

    def classes(self) -> tuple[list[str], Array]:
        """Return the class names, benign first, and each flow's position among them.

        An unlabelled flow, which only a model of normal traffic is given, counts as benign.
        """
        found, rows = distinct(self.flows["label"].fill_null(BENIGN))
        names = [BENIGN, *sorted(set(found) - {BENIGN})]
        position = {name: index for index, name in enumerate(names)}
        return names, np.array([position[name] for name in found], int)[rows]


def check_classes(name: str, labels: pa.ChunkedArray) -> None:
    classes = sorted(pc.unique(labels).to_pylist())
    if not classes:
        raise TrainingError(
            f"{name}: no flow has a label; name a table's label column with --label-column, "
            "label a capture with --labels, or learn what is normal with `train --model baseline`"
        )
    if len(classes) == 1:
        raise TrainingError(
            f"{name}: only one class is present ({classes[0]}); "
            "learning needs both benign flows and attacks"
            + (", unless it is `train --model baseline`" if classes == [BENIGN] else "")
        )
    if BENIGN not in classes:
        raise TrainingError(
            f"{name}: none of the classes is recognisably benign ({listing(classes)}); "
            "name the normal one with --benign"
        )
