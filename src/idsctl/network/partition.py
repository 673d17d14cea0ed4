"""A partitioned network, as far as detection needs it: each node's controller, and the routes."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl.arrays import Array, distinct, is_text, mix
from idsctl.artifacts.files import InputFile
from idsctl.artifacts.header import Kind
from idsctl.artifacts.tables import open_artifact
from idsctl.errors import InputError


@dataclass(frozen=True)
class Controllers:
    """The details of a subnets artifact."""

    names: list[str]
    positions: list[list[float]]
    routes: list[list[list[int]]]
    """`routes[a][b]` lists the controllers that judge a flow from a node of `a` to one of `b`."""

    def __post_init__(self) -> None:
        known = range(len(self.names))
        is_square = len(self.routes) == len(known) and all(
            len(each) == len(known) for each in self.routes
        )
        every = [route for row in self.routes for route in row]
        if not (is_square and every and all(route and {*route} <= {*known} for route in every)):
            raise ValueError("the routes do not fit the controllers")


@dataclass(frozen=True)
class Partition:
    controllers: Controllers
    addresses: list[str]
    node_controllers: list[int]

    def __post_init__(self) -> None:
        known = {*self.node_controllers} <= {*range(len(self.controllers.names))}
        if not (known and len(self.addresses) == len(self.node_controllers) > 0):
            raise ValueError("some node has no known controller")

    @classmethod
    def read(cls, file: InputFile) -> Self:
        artifact = open_artifact(file, Kind.SUBNETS)
        artifact.require(["address", "controller"])
        controllers, nodes = artifact.details(Controllers), artifact.read()
        positions = pc.index_in(nodes["controller"], pa.array(controllers.names))
        try:
            return cls(controllers, nodes["address"].to_pylist(), positions.to_pylist())
        except ValueError as error:
            raise InputError(f"{file.name}: {error}") from error


class Router:
    """Says which controllers judge each flow."""

    def __init__(self, partition: Partition) -> None:
        self._nodes = {address: node for node, address in enumerate(partition.addresses)}
        self._controllers = np.array(partition.node_controllers)
        count = len(partition.controllers.names)
        self._on_route = np.zeros((count, count, count), bool)
        for first, row in enumerate(partition.controllers.routes):
            for last, route in enumerate(row):
                self._on_route[first, last, route] = True

    def judges(self, flows: pa.RecordBatch) -> Array:
        """Return a mask of shape (flows, controllers)."""
        first, last = (
            self._controllers[self._nodes_at(flows, end)] for end in ("src_ip", "dst_ip")
        )
        judges: Array = self._on_route[first, last]
        return judges

    def _nodes_at(self, flows: pa.RecordBatch, end: str) -> Array:
        """Without an address a node is drawn from the flow's id, so reruns agree."""
        drawn: Array = mix(flows["flow_id"].to_numpy(), _digest(end)) % len(self._controllers)
        if end not in flows.column_names or not is_text(flows[end].type):
            return drawn
        addresses, rows = distinct(flows[end])
        nodes = np.array([-1 if each is None else self._node_of(each) for each in addresses])[rows]
        return np.where(nodes < 0, drawn, nodes)

    def _node_of(self, address: str) -> int:
        """A host that is not in the field stands at one of its nodes, always the same."""
        return self._nodes.get(address, _digest(address) % len(self._controllers))


def _digest(text: str) -> int:
    return zlib.crc32(text.encode())
