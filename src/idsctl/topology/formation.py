"""Subnet formation: the paper's HELLO, RVP and SDC exchanges, for all nodes at once."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from idsctl._internal.arrays import Array, group_argmax
from idsctl.flows.derived import ratio


@dataclass(frozen=True)
class Links:
    """Who hears whom. Each pair of neighbours is listed both ways round."""

    senders: Array
    receivers: Array

    @classmethod
    def between(cls, one: Array, other: Array) -> Self:
        return cls(np.concatenate([one, other]), np.concatenate([other, one]))


@dataclass(frozen=True)
class Formation:
    """Each array has an element for each node that took part."""

    nodes: Array
    heads: Array
    rounds: Array
    """That in which the node joined or announced a subnet, from 1."""
    neighbours: Array
    messages: Counter[str]

    def columns(self, first_subnet: int = 0) -> dict[str, Array]:
        """What the subnets artifact says of these nodes."""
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
        announcers, hearers = senders[announces[senders]], receivers[announces[senders]]
        score = _share(energies[announcers], hearers) + _share(neighbours[announcers], hearers)
        chosen = group_argmax(hearers, score)  # Equation 1.
        heads[hearers[chosen]] = announcers[chosen]

        waiting[announces] = waiting[hearers] = False
        sent = {"RVP": is_heard, "SDC": announces & is_heard, "report": announces}
        messages.update({name: int(by.sum()) for name, by in sent.items()}, join=len(chosen))
    return Formation(nodes, heads[nodes], rounds[nodes], neighbours[nodes], messages)


def _share(amounts: Array, hearers: Array) -> Array:
    """Each amount over the sum of all that the same node heard."""
    return ratio(amounts, np.bincount(hearers, amounts)[hearers])
