"""The simulated radio network of the cooperative-detection paper: nodes move, links break, and
subnets form again."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from ipaddress import IPv4Address

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.diagnostics.progress import Progress, silent
from idsctl.flows import addresses
from idsctl.topology.formation import form_subnets
from idsctl.topology.radio import RadioField, in_range, nearest_controllers, radio_links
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
_FIRST_ADDRESS = IPv4Address("10.0.0.1")
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def simulate(
    nodes: int,
    controllers: int,
    clock: SimulationClock | None,
    period: int,
    seed: int,
    progress: Progress = silent,
) -> Subnets:
    """Simulate a radio network and return its subnets.

    Without a clock, subnets form once. A lost link dissolves only the subnet that it was in.
    """
    random = np.random.default_rng(seed)
    first = simulate_field(nodes, controllers, random)
    seconds = range(clock.duration if clock else 1)
    everyone = np.arange(nodes)
    heads, messages = everyone.copy(), Counter[str]()
    formed, subnets, lost_links, repairs = [], 0, 0, 0

    for second, field in zip(seconds, random_waypoint(first, *random.spawn(1)), strict=False):
        progress("Simulating", second, len(seconds), "seconds")
        unassigned = np.ones(nodes, bool)
        if second % period:
            broken_heads = heads[~in_range(field, everyone, heads)]
            unassigned = np.isin(heads, broken_heads)
            lost_links, repairs = (
                lost_links + len(broken_heads),
                repairs + len(np.unique(broken_heads)),
            )
        if not unassigned.any():
            continue
        formation = form_subnets(radio_links(field), field.energies, random, unassigned)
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


def simulate_field(nodes: int, controllers: int, random: np.random.Generator) -> RadioField:
    """Place nodes at random, with the paper's ranges, energies and speeds. Half are mobile."""
    side = _side_length(nodes)
    is_mobile = random.permutation(nodes) < nodes // 2
    return RadioField(
        positions=random.uniform(0, side, (nodes, 2)),
        ranges=random.uniform(*_RADIO_RANGE, nodes),
        energies=random.uniform(*_ENERGY, nodes),
        speeds=random.uniform(*_SPEED, nodes) * is_mobile,
        controllers=side * _sunflower_points(controllers),
    )


def random_waypoint(field: RadioField, random: np.random.Generator) -> Iterator[RadioField]:
    """Yield the field at each second, as every node heads for one random point after another."""
    side = _side_length(len(field.speeds))
    goals = random.uniform(0, side, field.positions.shape)
    while True:
        yield field
        ahead = goals - field.positions
        distances = np.linalg.norm(ahead, axis=1)
        steps = np.minimum(field.speeds / distances, 1)
        field = replace(field, positions=field.positions + ahead * steps[:, None])
        goals[steps == 1] = random.uniform(0, side, goals[steps == 1].shape)


def _side_length(nodes: int) -> float:
    """The square grows with the number of nodes, keeping the paper's density."""
    return _PAPER_SIDE * math.sqrt(nodes / _PAPER_NODES)


def _sunflower_points(points: int) -> Array:
    """Spread any number of points evenly over the disc inside the unit square."""
    index = np.arange(points)
    radius, angle = np.sqrt((index + 0.5) / points) / 2, index * GOLDEN_ANGLE
    return np.column_stack([0.5 + radius * np.cos(angle), 0.5 + radius * np.sin(angle)])


def _addresses(count: int) -> pa.Array:
    low = (addresses.IPV4_MAPPED + int(_FIRST_ADDRESS) + np.arange(count)).astype(np.uint64)
    return addresses.to_text(np.zeros_like(low), low)
