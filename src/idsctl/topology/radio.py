"""Who is within reach of whom, found through spatial indexes."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from idsctl._internal.arrays import Array
from idsctl.topology.formation import Links
from idsctl.topology.simulation import Field


def in_range(field: Field, one: Array, other: Array) -> Array:
    """A HELLO needs its reply, so two nodes are neighbours within the shorter of their ranges."""
    distances = np.linalg.norm(field.positions[one] - field.positions[other], axis=1)
    hears: Array = distances <= np.minimum(field.ranges[one], field.ranges[other])
    return hears


def radio_links(field: Field) -> Links:
    found = []
    for nodes, index, reach in _tiers(field):
        one, other = nodes[index.query_pairs(reach, output_type="ndarray")].T
        is_own = np.minimum(field.ranges[one], field.ranges[other]) <= reach
        found.append(np.array([one, other])[:, is_own & in_range(field, one, other)])
    return Links.between(*np.hstack(found))


def pairs_to_examine(field: Field) -> int:
    """What `radio_links` would hold in memory. Counting them is quick however many they are."""
    return sum(index.count_neighbors(index, reach) // 2 for _, index, reach in _tiers(field))


def nearest_controllers(field: Field, nodes: Array) -> Array:
    nearest: Array = KDTree(field.controllers).query(field.positions[nodes])[1]
    return nearest


def _tiers(field: Field) -> Iterator[tuple[Array, KDTree, float]]:
    """Search by ranges within a factor of two, or one mast would put all nodes in question."""
    nodes = np.arange(len(field.ranges))
    while len(nodes):
        ranges = field.ranges[nodes]
        reach = ranges[ranges <= 2 * ranges.min()].max()
        yield nodes, KDTree(field.positions[nodes]), reach
        nodes = nodes[ranges > reach]
