"""The subnets artifact, and the partition that a model keeps of it."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl.artifacts.header import Kind
from idsctl.artifacts.table_reader import TableArtifact, open_artifact
from idsctl.errors import DamageError, InputError
from idsctl.files.input import InputFile

MAX_NODES, MAX_CONTROLLERS = 2_000_000, 100
_REQUIRED_COLUMNS = ("node", "address", "subnet", "head", "controller")


@dataclass(frozen=True)
class Controllers:
    """A site's SDN controllers, and the routes between them."""

    names: list[str]
    routes: list[list[list[int]]]
    """`routes[a][b]` lists the controllers that score a flow from a node of `a` to one of `b`."""
    gateway: int | None = None
    """The controller by which outside addresses enter. A simulated field has no outside."""
    positions: list[list[float]] = field(default_factory=list)
    addresses: list[str] = field(default_factory=list)
    """The addresses that are known to be controllers' own."""

    def __post_init__(self) -> None:
        known = range(len(self.names))
        is_square = len(self.routes) == len(known) and all(
            len(each) == len(known) for each in self.routes
        )
        every = [[self.gateway or 0], *(route for row in self.routes for route in row)]
        if not (is_square and all(route and {*route} <= {*known} for route in every)):
            raise ValueError("the routes do not fit the controllers")


@dataclass(frozen=True)
class SimulationClock:
    """The time span of a simulation: it begins at `start`, and repeats after `duration` s."""

    start: float
    duration: int


@dataclass(frozen=True)
class Motion:
    """How often subnets formed again in a simulation with moving nodes."""

    clock: SimulationClock
    period: int
    periodic: int
    """How many times all subnets formed again."""
    lost_links: int
    repairs: int
    """The subnets that formed again because a member lost its link to the head."""


@dataclass(frozen=True)
class Site:
    """The details of a subnets artifact: what holds of the site as a whole."""

    source: str
    controllers: Controllers
    messages: dict[str, int] = field(default_factory=dict)
    """The control messages that formation took, by kind."""
    motion: Motion | None = None


@dataclass(frozen=True)
class Subnets:
    """The content of a subnets artifact."""

    rows: pa.Table
    """A row per node. If nodes move, another follows each time that its subnet forms again."""
    site: Site

    @classmethod
    def of(cls, columns: dict[str, Any], addresses: pa.Array, site: Site) -> Self:
        """Build the artifact's rows. `columns` numbers the controllers; `addresses` is by node."""
        named = {
            "address": addresses.take(columns["node"]),
            "controller": pa.array(site.controllers.names).take(columns["controller"]),
        }
        return cls(pa.table(dict.fromkeys(_REQUIRED_COLUMNS) | columns | named), site)

    @classmethod
    def read(cls, artifact: TableArtifact) -> Self:
        """Read and check a subnets artifact."""
        site = artifact.details(Site)
        names = [*_REQUIRED_COLUMNS, *["time"] * bool(site.motion)]
        kinds = {it: pa.string() if it in ("address", "controller") else pa.int64() for it in names}
        artifact.require(pa.schema(kinds), filled=names)
        subnets = cls(artifact.read(), site)
        if not len(subnets.at_start):
            raise DamageError(
                f"{artifact.name}: has no nodes; write it again with `idsctl partition`"
            )
        return subnets

    @property
    def at_start(self) -> pa.Table:
        """The rows of the first formation, one per node."""
        return self.rows.filter(pc.equal(self.rows["time"], 0)) if self.site.motion else self.rows


def numbered_controllers(count: int) -> list[str]:
    """Return the default names of controllers: c1, c2 and so on."""
    return [f"c{number + 1}" for number in range(count)]


@dataclass(frozen=True)
class Partition:
    """What a model keeps of the subnets: each node's controller over time, and the routes."""

    controllers: Controllers
    addresses: list[str]
    """Each node's address. In an address plan, a node is a CIDR block."""
    terms: list[int]
    """Ascending: whenever a node comes under a controller, `node * seconds + second`."""
    node_controllers: list[int]
    """The controller's number, for each entry of `terms`."""
    clock: SimulationClock | None = None

    def __post_init__(self) -> None:
        known = {*self.node_controllers} <= {*range(len(self.controllers.names))}
        is_whole = len(self.terms) == len(self.node_controllers) >= len(self.addresses) > 0
        if not (known and is_whole and self.seconds > 0):
            raise ValueError("some node has no known controller")

    @property
    def seconds(self) -> int:
        """The length of the simulation, or 1 if nodes do not move."""
        return self.clock.duration if self.clock else 1

    @classmethod
    def read(cls, file: InputFile) -> Self:
        """Read the partition from a subnets artifact."""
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
