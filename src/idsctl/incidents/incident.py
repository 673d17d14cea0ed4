"""An incident: alerts of one class, between the same hosts, that follow closely on each other."""

from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from idsctl.flows.protocols import NAMES

Member = TypeVar("Member")


@dataclass(frozen=True)
class TopN(Generic[Member]):
    count: int
    """Of those that are known."""
    busiest: list[Member]

    @property
    def are_all_listed(self) -> bool:
        return self.count == len(self.busiest)


@dataclass(frozen=True)
class Service:
    protocol: int
    port: int | None
    """The victim's; for ICMP, the type."""

    def __str__(self) -> str:
        name = NAMES.get(self.protocol, f"protocol {self.protocol}")
        return name if self.port is None else f"{name}/{self.port}"


@dataclass(frozen=True)
class Incident:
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
    reasons: str | None
    """Those of its surest flow."""
    filter: str | None = None
    """For Wireshark."""


@dataclass(frozen=True)
class Host:
    address: str
    flows_as_attacker: int
    flows_as_victim: int
    incidents: int
