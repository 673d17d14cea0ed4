"""Radio nodes in a field, and the simulated one of the cooperative-detection paper.

The simulated field over time: nodes move, links break, and subnets form again.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import IPv4Address

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.diagnostics.progress import Progress, silent
from idsctl.flows import addresses
from idsctl.topology.formation import form_subnets
from idsctl.topology.radio import in_range, nearest_controllers, radio_links
from idsctl.topology.routes import plan_routes
from idsctl.topology.subnets import (
    Controllers,
    Motion,
    SimulationClock,
    Site,
    Subnets,
    numbered_controllers,
)

_PAPER_NODES, _PAPER_SIDE = 400, 500.0
_RADIO_RANGE = (40.0, 80.0)
_ENERGY = (0.5, 1.0)
_SPEED = (0.5, 2.0)
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True)
class Field:
    """Lengths are metres. Each array has a row per node, but for `controllers`."""

    positions: Array
    ranges: Array
    energies: Array
    """Joules."""
    speeds: Array
    """Metres a second; 0 for a fixed node."""
    controllers: Array
    """The controllers' fixed positions."""

    def columns(self, nodes: Array) -> dict[str, Array]:
        """What the subnets artifact says of these nodes."""
        measures = {"range": self.ranges, "energy": self.energies, "speed": self.speeds}
        every = dict(zip("xyz", self.positions.T, strict=False)) | measures
        return {name: values[nodes] for name, values in every.items()}


def simulate_field(nodes: int, controllers: int, random: np.random.Generator) -> Field:
    side = _side(nodes)
    is_mobile = random.permutation(nodes) < nodes // 2
    return Field(
        positions=random.uniform(0, side, (nodes, 2)),
        ranges=random.uniform(*_RADIO_RANGE, nodes),
        energies=random.uniform(*_ENERGY, nodes),
        speeds=random.uniform(*_SPEED, nodes) * is_mobile,
        controllers=side * _sunflower(controllers),
    )


def each_second(field: Field, random: np.random.Generator) -> Iterator[Field]:
    """Random waypoint: a node heads for some point of the square, and from there for another."""
    side = _side(len(field.speeds))
    goals = random.uniform(0, side, field.positions.shape)
    while True:
        yield field
        ahead = goals - field.positions
        distances = np.linalg.norm(ahead, axis=1)
        steps = np.minimum(field.speeds / distances, 1)
        field = replace(field, positions=field.positions + ahead * steps[:, None])
        goals[steps == 1] = random.uniform(0, side, goals[steps == 1].shape)


def _side(nodes: int) -> float:
    """The square grows with the number of nodes, keeping the paper's density."""
    return _PAPER_SIDE * math.sqrt(nodes / _PAPER_NODES)


def _sunflower(points: int) -> Array:
    """Spread any number of points evenly over the disc inside the unit square."""
    index = np.arange(points)
    radius, angle = np.sqrt((index + 0.5) / points) / 2, index * GOLDEN_ANGLE
    return np.column_stack([0.5 + radius * np.cos(angle), 0.5 + radius * np.sin(angle)])


_FIRST_ADDRESS = IPv4Address("10.0.0.1")


def simulate(
    nodes: int,
    controllers: int,
    clock: SimulationClock | None,
    period: int,
    seed: int,
    progress: Progress = silent,
) -> Subnets:
    """Without a clock, subnets form once. A lost link dissolves only the subnet that it was in."""
    random = np.random.default_rng(seed)
    first = simulate_field(nodes, controllers, random)
    seconds = range(clock.duration if clock else 1)
    everyone = np.arange(nodes)
    heads, messages = everyone.copy(), Counter[str]()
    formed, subnets, lost_links, repairs = [], 0, 0, 0

    for second, field in zip(seconds, each_second(first, *random.spawn(1)), strict=False):
        progress("Simulating", second, len(seconds), "seconds")
        homeless = np.ones(nodes, bool)
        if second % period:
            deserted = heads[~in_range(field, everyone, heads)]
            homeless = np.isin(heads, deserted)
            lost_links, repairs = lost_links + len(deserted), repairs + len(np.unique(deserted))
        if not homeless.any():
            continue
        formation = form_subnets(radio_links(field), field.energies, random, homeless)
        heads[formation.nodes] = formation.heads
        columns = formation.columns(subnets) | field.columns(formation.nodes)
        columns["controller"] = nearest_controllers(field, formation.heads)
        if clock:
            columns["time"] = np.full(len(formation.nodes), second)
        formed.append(columns)
        subnets = columns["subnet"].max() + 1
        messages.update(formation.messages)

    site = Site(
        "simulated field",
        Controllers(
            numbered_controllers(controllers),
            plan_routes(first.controllers),
            positions=first.controllers.tolist(),
        ),
        dict(messages),
        Motion(clock, period, seconds[-1] // period, lost_links, repairs) if clock else None,
    )
    rows = {name: np.concatenate([each.pop(name) for each in formed]) for name in [*formed[0]]}
    return Subnets.of(rows, _addresses(nodes), site)


def _addresses(count: int) -> pa.Array:
    low = (addresses.IPV4_MAPPED + int(_FIRST_ADDRESS) + np.arange(count)).astype(np.uint64)
    return addresses.to_text(np.zeros_like(low), low)
