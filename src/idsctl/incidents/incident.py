"""Incidents and hosts as reports list them. The names of the fields are the JSON's keys."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, TypeVar

from idsctl.flows.protocols import NAMES

Value = TypeVar("Value")


@dataclass(frozen=True)
class TopN(Generic[Value]):
    """How many distinct values there are, and the few with the most flows."""

    count: int
    """The distinct values, not counting unknown ones."""
    busiest: list[Value]

    @property
    def are_all_listed(self) -> bool:
        """Whether `busiest` holds every value."""
        return self.count == len(self.busiest)


@dataclass(frozen=True)
class Service:
    """A protocol and a port of the victim."""

    protocol: int
    port: int | None
    """The victim's; for ICMP, the type."""

    def __str__(self) -> str:
        name = NAMES.get(self.protocol, f"protocol {self.protocol}")
        return name if self.port is None else f"{name}/{self.port}"


@dataclass(frozen=True)
class Incident:
    """Flagged flows of one class, between the same hosts and close in time; or one finding."""

    rank: int
    predicted: str
    attackers: TopN[str]
    victims: TopN[str]
    services: TopN[Service]
    protocols: list[int]
    first: datetime | None
    last: datetime | None
    flows: int
    packets: int | None
    bytes: int | None
    confidence: float
    """The mean score of its flows."""
    attack_votes: int
    votes: int
    """0 for a finding, on which there is no vote."""
    reasons: str | None
    """The model's reasons for its highest-scoring flow, as they are stored."""
    filter: str | None = None
    """A display filter for Wireshark."""
    explanation: str | None = None
    """The reasons in plain words, or a finding's summary."""
    metadata: dict[str, TopN[str]] = field(default_factory=dict)
    """The commonest values of each metadata column among its flows, as text."""


@dataclass(frozen=True)
class Host:
    """A host's part in the flagged flows."""

    address: str
    flows_as_attacker: int
    flows_as_victim: int
    incidents: int
