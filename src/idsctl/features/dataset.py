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
    """Flows to learn from, and which of their columns are features."""

    name: str
    """What messages call these flows."""
    flows: CompressedTable
    origin: FlowOrigin
    features: list[str]
    excluded: dict[str, str]
    """The columns that are not features, each with the reason."""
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
        """Find the features of some flows, less those in `exclude`."""
        columns = find_features(flows, origin, exclude)
        if not columns.features:
            reasons = listing(f"{each} is {why}" for each, why in columns.excluded.items())
            raise TrainingError(f"{name}: no column can serve as a feature. {reasons}".strip())
        return cls(name, flows, origin, columns.features, columns.excluded, inputs)

    def filter(self, keep: Array) -> Self:
        """Return the flows where `keep` is true."""
        if keep.all():
            return self
        return replace(self, flows=self.flows.filter(keep), inputs=self.inputs[keep])

    def classes(self) -> tuple[list[str], Array]:
        """Return the class names, benign first, and each flow's position among them.

        An unlabelled flow, which only a model of normal traffic is given, counts as benign.
        """
        found, rows = factorize(self.flows["label"].fill_null(BENIGN))
        names = [BENIGN, *sorted(set(found) - {BENIGN})]
        position = {name: index for index, name in enumerate(names)}
        return names, np.array([position[name] for name in found], int)[rows]


def check_classes(name: str, labels: pa.ChunkedArray) -> None:
    """Raise TrainingError unless the labels have both benign flows and attacks."""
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
    """X and y. The flows are encoded as they are needed, since they may be many."""

    flows: CompressedTable
    encoding: Encoding
    classes: Array
    """Each row's class, of which 0 is benign."""
    controllers: Array | None = None
    """For federated training: the controllers of each flow's source and destination."""

    def __len__(self) -> int:
        return len(self.classes)

    def filter(self, keep: Array) -> "EncodedDataset":
        """Return the rows where `keep` is true."""
        controllers = None if self.controllers is None else self.controllers[keep]
        return EncodedDataset(
            self.flows.filter(keep), self.encoding, self.classes[keep], controllers
        )

    def pieces(self) -> Iterator[Array]:
        """Yield the feature matrix, some rows at a time. Any sequence tokens follow the
        features."""
        return map(self.encoding.matrix, self.flows.batches(self.encoding.columns))

    def features(self, indices: Array | None = None) -> Array:
        """Return the feature matrix of the rows with these distinct indices, or else of all."""
        if indices is None:
            return self.encoding.matrix(self.flows.select(self.encoding.columns))
        is_taken = np.bincount(indices, minlength=len(self)) > 0
        taken: Array = self.filter(is_taken).features()[np.argsort(np.argsort(indices))]
        return taken
