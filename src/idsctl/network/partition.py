"""A partitioned network, as far as a model keeps it: each node's controller, and the routes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl.artifacts.files import InputFile
from idsctl.artifacts.header import Kind
from idsctl.artifacts.tables import open_artifact
from idsctl.errors import InputError
from idsctl.network.subnets import Clock, Controllers, Subnets


@dataclass(frozen=True)
class Partition:
    controllers: Controllers
    addresses: list[str]
    """Each node's. In an address plan, a node is a CIDR block."""
    terms: list[int]
    """Ascending: whenever a node comes under a controller, `node * seconds + second`."""
    node_controllers: list[int]
    """For each term."""
    clock: Clock | None = None

    def __post_init__(self) -> None:
        known = {*self.node_controllers} <= {*range(len(self.controllers.names))}
        is_whole = len(self.terms) == len(self.node_controllers) >= len(self.addresses) > 0
        if not (known and is_whole and self.seconds > 0):
            raise ValueError("some node has no known controller")

    @property
    def seconds(self) -> int:
        return self.clock.duration if self.clock else 1

    @classmethod
    def read(cls, file: InputFile) -> Self:
        subnets = Subnets.read(open_artifact(file, Kind.SUBNETS))
        controllers, rows, first = subnets.site.controllers, subnets.rows, subnets.at_start
        clock = subnets.site.motion.clock if subnets.site.motion else None
        numbers = pc.index_in(rows["controller"], pa.array(controllers.names)).fill_null(-1)
        nodes = pc.index_in(rows["node"], first["node"]).fill_null(0).to_numpy().astype(int)
        terms = nodes * clock.duration + rows["time"].to_numpy() if clock else nodes
        order = np.argsort(terms)
        changes = np.diff([nodes[order], numbers.to_numpy()[order]], prepend=-1).any(axis=0)
        addresses, kept = first["address"].to_pylist(), order[changes]
        try:
            return cls(
                controllers, addresses, terms[kept].tolist(), numbers.take(kept).to_pylist(), clock
            )
        except ValueError as error:
            raise InputError(f"{file.name}: {error}") from error
