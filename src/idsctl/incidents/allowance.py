"""What the operator has declared harmless."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any, Self

from idsctl.flows.protocols import NUMBERS

FORMS = "10.0.0.5, 10.0.0.0/24, to:10.0.0.9, 443, 6000-6010, udp/123, icmp, or several joined by +"
_PORTS = re.compile(r"(?:([a-z][a-z0-9]*)/)?(\d+)(?:-(\d+))?(?:/([a-z]+))?")


@dataclass(frozen=True)
class Allowance:
    """A flow must match all that is given."""

    attacker: IPv4Network | IPv6Network | None = None
    victim: IPv4Network | IPv6Network | None = None
    protocol: int | None = None
    ports: range | None = None
    """The victim's. An attacker is free to choose its own."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError."""
        terms = [pair for term in text.lower().split("+") for pair in _term(term.strip()).items()]
        if len(dict(terms)) < len(terms):
            raise ValueError(text)
        return cls(**dict(terms))


def _term(text: str) -> dict[str, Any]:
    if text in NUMBERS:
        return {"protocol": NUMBERS[text]}
    if found := _PORTS.fullmatch(text):
        ports, protocol = range(int(found[2]), int(found[3] or found[2]) + 1), found[1] or found[4]
        if not ports or ports[-1] >= 1 << 16 or (protocol and protocol not in NUMBERS):
            raise ValueError(text)
        return {"ports": ports} | (_term(protocol) if protocol else {})
    side = "victim" if text.startswith("to:") else "attacker"
    return {side: ip_network(text.removeprefix("to:"), strict=False)}
