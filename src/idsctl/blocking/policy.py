"""What the operator allows, and the rules that come of it. A rule holds no text at all."""

from dataclasses import dataclass, field
from enum import StrEnum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

Address = IPv4Address | IPv6Address


@dataclass(frozen=True)
class Policy:
    evidence: int = 3
    """The convicted flows that a rule needs."""
    expire: int = 3600
    """Seconds."""
    max_rules: int = 100
    never_block: list[IPv4Network | IPv6Network] = field(default_factory=list)
    rate_limit: int = 500
    """Packets a second, of which for TCP only those that open a connection count."""
    meter: int | None = None
    """The OpenFlow meter that limits floods."""


@dataclass(frozen=True)
class Rule:
    """Without an attacker it limits the rate to the victim. Any other None matches everything."""

    attacker: Address | None
    victim: Address
    protocol: int | None
    port: int | None
    """The victim's; for ICMP, the type."""
    flows: int
    source_port: int | None = None
    """That of a reflected flood."""


class Reason(StrEnum):
    """Why convicted flows make no rule."""

    NO_HOSTS = "the addresses are missing, or are not those of two hosts"
    CONTROLLER = "the source is a controller"
    NEVER_BLOCK = "the source is in --never-block"
    ANOMALY = "the verdict is only an anomaly"
    NO_SERVICE = "the protocol or the port is not known"
    UPKEEP = "the network needs these ICMP messages"
    VICTIM = "the source seems to be the victim, answering"
    FORGED = "a flood is not blocked by source, since that may be forged"
    EVIDENCE = "fewer flows than --evidence"
    ACQUITTED = "most such flows were acquitted"
    NO_METER = "OpenFlow needs --meter to limit a rate"
    CAP = "over --max-rules"


@dataclass(frozen=True)
class Withheld:
    flows: int
    cases: int
    """How many rules these would have made."""
    largest: list[Rule]
    """Those with the most flows, as far as their addresses can be read."""


@dataclass(frozen=True)
class Cuts:
    rules: list[Rule]
    withheld: dict[Reason, Withheld]
    spared: list[IPv4Network | IPv6Network]
    """The sources that no rule may hold up, without overlaps."""

    @property
    def limits(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.attacker is None]
