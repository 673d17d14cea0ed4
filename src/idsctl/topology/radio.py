"""Radio nodes in a field, and which are in range of each other, found through k-d trees."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from idsctl._internal.arrays import Array
from idsctl.topology.formation import Links


@dataclass(frozen=True)
class RadioField:
    """Radio nodes at one instant. Lengths are metres. Each array but `controllers` has a row per
    node."""

    positions: Array
    ranges: Array
    energies: Array
    """Joules."""
    speeds: Array
    """Metres a second; 0 for a fixed node."""
    controllers: Array
    """The controllers' fixed positions."""

    def columns(self, nodes: Array) -> dict[str, Array]:
        """Return these nodes' columns of the subnets artifact."""
        measures = {"range": self.ranges, "energy": self.energies, "speed": self.speeds}
        every = dict(zip("xyz", self.positions.T, strict=False)) | measures
        return {name: values[nodes] for name, values in every.items()}


def in_range(field: RadioField, one: Array, other: Array) -> Array:
    """Mark the pairs of nodes that are within the shorter of their ranges, since a HELLO needs its
    reply."""
    distances = np.linalg.norm(field.positions[one] - field.positions[other], axis=1)
    hears: Array = distances <= np.minimum(field.ranges[one], field.ranges[other])
    return hears


def radio_links(field: RadioField) -> Links:
    """Find every pair of nodes that are in range of each other."""
    found = []
    for nodes, index, reach in _range_groups(field):
        one, other = nodes[index.query_pairs(reach, output_type="ndarray")].T
        is_own = np.minimum(field.ranges[one], field.ranges[other]) <= reach
        found.append(np.array([one, other])[:, is_own & in_range(field, one, other)])
    return Links.between(*np.hstack(found))


def count_candidate_pairs(field: RadioField) -> int:
    """Count the pairs that `radio_links` would hold in memory. Quick however many they are."""
    return sum(index.count_neighbors(index, reach) // 2 for _, index, reach in _range_groups(field))


def nearest_controllers(field: RadioField, nodes: Array) -> Array:
    """Return the number of the controller nearest to each node."""
    nearest: Array = KDTree(field.controllers).query(field.positions[nodes])[1]
    return nearest


def _range_groups(field: RadioField) -> Iterator[tuple[Array, KDTree, float]]:
    """Group nodes by range, within a factor of two, or one mast would make all pairs candidates."""
    nodes = np.arange(len(field.ranges))
    while len(nodes):
        ranges = field.ranges[nodes]
        reach = ranges[ranges <= 2 * ranges.min()].max()
        yield nodes, KDTree(field.positions[nodes]), reach
        nodes = nodes[ranges > reach]
