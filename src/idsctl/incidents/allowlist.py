"""What the operator has declared harmless.

Finding the accused flows that an allowance covers.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
from polars import col

from idsctl._internal.arrays import Array
from idsctl.flows.addresses import Cidr, CidrSet, to_bytes
from idsctl.flows.direction import HAS_PORTS, with_roles
from idsctl.flows.origin import Profile
from idsctl.flows.protocols import NUMBERS

FORMS = "10.0.0.5, 10.0.0.0/24, to:10.0.0.9, 443, 6000-6010, udp/123, icmp, or several joined by +"
_PORTS = re.compile(r"(?:([a-z][a-z0-9]*)/)?(\d+)(?:-(\d+))?(?:/([a-z]+))?")


@dataclass(frozen=True)
class AllowRule:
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


class AllowList:
    def __init__(self, allowances: list[AllowRule]) -> None:
        # A long list is mostly of sources, and those take one search together.
        alike: dict[AllowRule, list[Cidr | None]] = defaultdict(list)
        for each in allowances:
            alike[replace(each, attacker=None)].append(each.attacker)
        self._entries = [
            (_blocks(attackers), _blocks([rest.victim]), _service(rest))
            for rest, attackers in alike.items()
        ]

    def covers(self, verdicts: pa.RecordBatch, profile: Profile | None) -> Array:
        is_covered = np.zeros(len(verdicts), bool)
        if not self._entries:
            return is_covered
        accused = np.flatnonzero(verdicts["attack_votes"].to_numpy())
        flows = with_roles(verdicts.take(accused), profile)
        ends = [to_bytes(flows[end].to_arrow()) for end in ("attacker", "victim")]
        for *blocks, service in self._entries:
            matches = flows.with_columns(match=service)["match"].to_numpy()
            for own, addresses in zip(blocks, ends, strict=True):
                matches = matches & own.contains(addresses) if own else matches
            is_covered[accused[matches]] = True
        return is_covered


def _blocks(networks: list[Cidr | None]) -> CidrSet | None:
    """None stands for any host."""
    return None if None in networks else CidrSet([each for each in networks if each])


def _service(allowance: AllowRule) -> pl.Expr:
    protocol, ports = allowance.protocol, allowance.ports
    match = pl.lit(True) if protocol is None else col("protocol") == protocol
    if ports:  # A bare number is a port, and never an ICMP type.
        match &= col("port").is_between(ports[0], ports[-1]) & (HAS_PORTS | (protocol is not None))
    return match.fill_null(False)
