"""Subnet formation: the paper's HELLO, RVP and SDC exchanges, for all nodes at once."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from idsctl._internal.arrays import Array, group_argmax
from idsctl.flows.derived import ratio


@dataclass(frozen=True)
class Links:
    """The neighbour links of a network. Each pair is listed in both directions."""

    senders: Array
    receivers: Array

    @classmethod
    def between(cls, one: Array, other: Array) -> Self:
        """Build the links from two arrays that list each pair of neighbours once."""
        return cls(np.concatenate([one, other]), np.concatenate([other, one]))


@dataclass(frozen=True)
class Formation:
    """The result of subnet formation. Each array has an element per node that took part."""

    nodes: Array
    heads: Array
    rounds: Array
    """The round in which the node joined or announced a subnet, from 1."""
    neighbours: Array
    messages: Counter[str]

    def columns(self, first_subnet: int = 0) -> dict[str, Array]:
        """Return these nodes' columns of the subnets artifact."""
        return {
            "node": self.nodes,
            "subnet": first_subnet + np.unique(self.heads, return_inverse=True)[1],
            "head": self.heads,
            "neighbours": self.neighbours,
            "round": self.rounds,
        }


def form_subnets(
    links: Links, energies: Array, random: np.random.Generator, among: Array | None = None
) -> Formation:
    """Form subnets of all the nodes, or of those that `among` marks.

    Nodes that hear no announcement repeat the round among themselves, until none is left.
    """
    count = len(energies)
    waiting = np.ones(count, bool) if among is None else among.copy()
    nodes, senders, receivers = np.flatnonzero(waiting), links.senders, links.receivers
    neighbours = np.bincount(senders, minlength=count)
    heads, rounds = np.arange(count), np.zeros(count, int)
    messages = Counter({"HELLO": len(nodes), "reply": int(neighbours[nodes].sum())})

    while waiting.any():
        rounds += waiting
        among_waiting = waiting[senders] & waiting[receivers]
        senders, receivers = senders[among_waiting], receivers[among_waiting]
        is_heard = np.bincount(senders, minlength=count) > 0

        # RVP: a permutation gives each node a random number, with no ties to break.
        drawn = random.permutation(count)
        announces = waiting.copy()
        announces[receivers[drawn[senders] > drawn[receivers]]] = False

        # SDC: every neighbour of an announcer joins the best it hears.
        announcers, listeners = senders[announces[senders]], receivers[announces[senders]]
        score = _share(energies[announcers], listeners) + _share(neighbours[announcers], listeners)
        chosen = group_argmax(listeners, score)  # Equation 1.
        heads[listeners[chosen]] = announcers[chosen]

        waiting[announces] = waiting[listeners] = False
        sent = {"RVP": is_heard, "SDC": announces & is_heard, "report": announces}
        messages.update({name: int(by.sum()) for name, by in sent.items()}, join=len(chosen))
    return Formation(nodes, heads[nodes], rounds[nodes], neighbours[nodes], messages)


def _share(amounts: Array, listeners: Array) -> Array:
    """Divide each amount by the sum of all that the same node heard."""
    return ratio(amounts, np.bincount(listeners, amounts)[listeners])
