"""Flows in memory, checked to be something a model can learn from."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import Array, factorize
from idsctl.errors import TrainingError, listing
from idsctl.features.compressed_table import CompressedTable
from idsctl.features.encoding import Encoding
from idsctl.features.exclusion import find_features
from idsctl.flows.labels import BENIGN
from idsctl.flows.origin import FlowOrigin


@dataclass(frozen=True)
class Dataset:
    name: str
    flows: CompressedTable
    origin: FlowOrigin
    features: list[str]
    set_aside: dict[str, str]
    inputs: Array
    """For each flow, the number of the input that it came from."""

    @classmethod
    def of(
        cls,
        name: str,
        flows: CompressedTable,
        origin: FlowOrigin,
        inputs: Array,
        exclude: Collection[str] = (),
    ) -> Self:
        candidates = find_features(flows, origin, exclude)
        if not candidates.features:
            reasons = listing(f"{each} is {why}" for each, why in candidates.set_aside.items())
            raise TrainingError(f"{name}: no column can serve as a feature. {reasons}".strip())
        return cls(name, flows, origin, candidates.features, candidates.set_aside, inputs)

    def filter(self, kept: Array) -> Self:
        if kept.all():
            return self
        return replace(self, flows=self.flows.filter(kept), inputs=self.inputs[kept])

    def classes(self) -> tuple[list[str], Array]:
        """Return the class names, benign first, and each flow's position among them.

        An unlabelled flow, which only a model of normal traffic is given, counts as benign.
        """
        found, rows = factorize(self.flows["label"].fill_null(BENIGN))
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


@dataclass(frozen=True)
class EncodedDataset:
    """Flows with their classes. They are encoded as they are needed, since they may be many."""

    flows: CompressedTable
    encoding: Encoding
    classes: Array
    """0 is benign."""
    ends: Array | None = None
    """For a federation: the controllers of each flow's source and destination."""

    def __len__(self) -> int:
        return len(self.classes)

    def filter(self, kept: Array) -> "EncodedDataset":
        ends = None if self.ends is None else self.ends[kept]
        return EncodedDataset(self.flows.filter(kept), self.encoding, self.classes[kept], ends)

    def pieces(self) -> Iterator[Array]:
        """The features, some rows at a time. Any tokens of a sequence come after them."""
        return map(self.encoding.matrix, self.flows.batches(self.encoding.columns))

    def features(self, numbers: Array | None = None) -> Array:
        """Those of the rows with these numbers, which must differ, or else of all."""
        if numbers is None:
            return self.encoding.matrix(self.flows.select(self.encoding.columns))
        is_taken = np.bincount(numbers, minlength=len(self)) > 0
        taken: Array = self.filter(is_taken).features()[np.argsort(np.argsort(numbers))]
        return taken
