"""Radio nodes in a field, and the simulated one of the cooperative-detection paper."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from idsctl.arrays import Array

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
