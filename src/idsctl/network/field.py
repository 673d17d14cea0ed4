"""The simulated field of the cooperative-detection paper."""

import math
from dataclasses import dataclass
from ipaddress import IPv4Address

import numpy as np

from idsctl.arrays import Array

_PAPER_NODES, _PAPER_SIDE = 400, 500.0
_RADIO_RANGE = (40.0, 80.0)
_ENERGY = (0.5, 1.0)
_SPEED = (0.5, 2.0)
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))

FIRST_ADDRESS = IPv4Address("10.0.0.1")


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


def simulate_field(nodes: int, controllers: int, random: np.random.Generator) -> Field:
    """Scatter nodes over a square that grows with their number, keeping the paper's density."""
    side = _PAPER_SIDE * math.sqrt(nodes / _PAPER_NODES)
    is_mobile = random.permutation(nodes) < nodes // 2
    return Field(
        positions=random.uniform(0, side, (nodes, 2)),
        ranges=random.uniform(*_RADIO_RANGE, nodes),
        energies=random.uniform(*_ENERGY, nodes),
        speeds=random.uniform(*_SPEED, nodes) * is_mobile,
        controllers=side * _sunflower(controllers),
    )


def _sunflower(points: int) -> Array:
    """Spread any number of points evenly over the disc inside the unit square."""
    index = np.arange(points)
    radius, angle = np.sqrt((index + 0.5) / points) / 2, index * _GOLDEN_ANGLE
    return np.column_stack([0.5 + radius * np.cos(angle), 0.5 + radius * np.sin(angle)])
