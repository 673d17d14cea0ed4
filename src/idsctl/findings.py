"""Findings: what a detector concludes about a flow, a pair of hosts or a single host."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One conclusion of a detector. It travels with the run's statistics, and becomes an incident.

    With `attacker` alone it is about a host, with `victim` too about a pair of hosts, and with
    `flow_id` about one flow between them.
    """

    attack: str
    """The class of attack, such as `port scan`."""
    summary: str
    """What happened, in one plain sentence."""
    attacker: str
    victim: str | None = None
    flow_id: int | None = None
    first: int | None = None
    last: int | None = None
    """With `first`: when the activity began and ended, in microseconds since 1970."""
    flows: int = 0
    """The number of flows that it rests on."""
    score: float = 1.0
    """The detector's confidence, from 0 to 1."""
