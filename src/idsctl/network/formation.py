"""Subnet formation: the paper's HELLO, RVP and SDC exchanges, for all nodes at once."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from idsctl.arrays import Array, best_of_each
from idsctl.network.field import Field

_NO_HEAD = -1


@dataclass(frozen=True)
class Links:
    """Who hears whom. Each pair of neighbours is listed both ways round."""

    senders: Array
    receivers: Array


@dataclass(frozen=True)
class Formation:
    heads: Array
    """For each node, the node that heads its subnet."""
    rounds: Array
    """For each node, the round in which it joined or announced a subnet, from 1."""
    neighbours: Array


def exchange_hellos(field: Field) -> Links:
    """A HELLO needs its reply, so two nodes are neighbours within the shorter of their ranges."""
    pairs = KDTree(field.positions).query_pairs(field.ranges.max(), output_type="ndarray")
    one, other = pairs.T
    distances = np.linalg.norm(field.positions[one] - field.positions[other], axis=1)
    one, other = pairs[distances <= np.minimum(field.ranges[one], field.ranges[other])].T
    return Links(np.concatenate([one, other]), np.concatenate([other, one]))


def form_subnets(links: Links, energies: Array, random: np.random.Generator) -> Formation:
    """Nodes that hear no announcement repeat the round among themselves, until none is left."""
    nodes = len(energies)
    senders, receivers = links.senders, links.receivers
    neighbours = np.bincount(senders, minlength=nodes)
    heads, rounds = np.full(nodes, _NO_HEAD), np.zeros(nodes, int)

    while (waiting := heads == _NO_HEAD).any():
        rounds += waiting
        among_waiting = waiting[senders] & waiting[receivers]
        senders, receivers = senders[among_waiting], receivers[among_waiting]

        # RVP: a permutation gives each node a random number, with no ties to break.
        drawn = random.permutation(nodes)
        announces = waiting.copy()
        announces[receivers[drawn[senders] > drawn[receivers]]] = False
        heads[announces] = np.flatnonzero(announces)

        # SDC: every neighbour of an announcer joins the best it hears.
        announcers, hearers = senders[announces[senders]], receivers[announces[senders]]
        score = _share(energies[announcers], hearers) + _share(neighbours[announcers], hearers)
        chosen = best_of_each(hearers, score)  # Equation 1.
        heads[hearers[chosen]] = announcers[chosen]
    return Formation(heads, rounds, neighbours)


def _share(amounts: Array, hearers: Array) -> Array:
    """Each amount over the sum of all that the same node heard."""
    share: Array = amounts / np.bincount(hearers, amounts)[hearers]
    return share
