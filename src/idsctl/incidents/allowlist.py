"""The allow list: traffic that the operator has declared harmless with `--allow`.

Option parsing imports this module at start-up, so matching imports numpy and Polars when it runs.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import TYPE_CHECKING, Any, Self

from idsctl.flows.protocols import NUMBERS

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

    from idsctl._internal.arrays import Array
    from idsctl.findings import Finding
    from idsctl.flows.addresses import Cidr, CidrSet
    from idsctl.flows.origin import Profile

FORMS = "10.0.0.5, 10.0.0.0/24, to:10.0.0.9, 443, 6000-6010, udp/123, icmp, or several joined by +"
_PORTS = re.compile(r"(?:([a-z][a-z0-9]*)/)?(\d+)(?:-(\d+))?(?:/([a-z]+))?")


@dataclass(frozen=True)
class AllowRule:
    """One `--allow` rule. A flow must match every part that is given."""

    attacker: IPv4Network | IPv6Network | None = None
    victim: IPv4Network | IPv6Network | None = None
    protocol: int | None = None
    ports: range | None = None
    """The victim's. An attacker is free to choose its own."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a rule in one of the `FORMS`. Raises ValueError."""
        terms = [pair for term in text.lower().split("+") for pair in _term(term.strip()).items()]
        if len(dict(terms)) < len(terms):
            raise ValueError(text)
        return cls(**dict(terms))


def parse_allow_rules(texts: Iterable[str] | None) -> list[AllowRule]:
    """Parse values of `--allow`, each of which may list several rules. Raises ValueError."""
    return [AllowRule.parse(each) for text in texts or [] for each in text.split(",") if each]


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
    """Allow rules, prepared for matching many flows at once."""

    def __init__(self, rules: list[AllowRule]) -> None:
        # A long list is mostly of sources, and those take one search together.
        sources: dict[AllowRule, list[Cidr | None]] = defaultdict(list)
        for rule in rules:
            sources[replace(rule, attacker=None)].append(rule.attacker)
        self._entries = [
            (_cidr_set(attackers), _cidr_set([rule.victim]), _service(rule))
            for rule, attackers in sources.items()
        ]

    def covers(self, verdicts: pa.RecordBatch, profile: Profile | None) -> Array:
        """Mark the flows that match a rule, among those that any controller flagged."""
        import numpy as np

        from idsctl.flows.direction import with_roles

        is_covered = np.zeros(len(verdicts), bool)
        if self._entries:
            rows = np.flatnonzero(verdicts["attack_votes"].to_numpy())
            is_covered[rows] = self._matches(with_roles(verdicts.take(rows), profile))
        return is_covered

    def without_allowed(self, findings: list[Finding]) -> list[Finding]:
        """Drop the findings that match a rule. They name no service, so only addresses match."""
        import polars as pl

        if not (self._entries and findings):
            return findings
        roles = pl.DataFrame(
            [(finding.attacker, finding.victim, None, None) for finding in findings],
            {"attacker": pl.String, "victim": pl.String, "protocol": pl.Int64, "port": pl.Int64},
            orient="row",
        )
        marked = zip(findings, self._matches(roles), strict=True)
        return [finding for finding, is_allowed in marked if not is_allowed]

    def _matches(self, roles: pl.DataFrame) -> Array:
        import numpy as np

        from idsctl.flows.addresses import to_bytes

        ends = [to_bytes(roles[end].to_arrow()) for end in ("attacker", "victim")]
        matches_any = np.zeros(len(roles), bool)
        for *blocks, service in self._entries:
            matches = roles.with_columns(match=service)["match"].to_numpy()
            for own, addresses in zip(blocks, ends, strict=True):
                matches = matches & own.contains(addresses) if own else matches
            matches_any |= matches
        return matches_any


def _cidr_set(networks: list[Cidr | None]) -> CidrSet | None:
    """None stands for any host."""
    from idsctl.flows.addresses import CidrSet

    return None if None in networks else CidrSet([each for each in networks if each])


def _service(rule: AllowRule) -> pl.Expr:
    from polars import col, lit

    from idsctl.flows.direction import HAS_PORTS

    protocol, ports = rule.protocol, rule.ports
    match = lit(True) if protocol is None else col("protocol") == protocol
    if ports:  # A bare number is a port, and never an ICMP type.
        match &= col("port").is_between(ports[0], ports[-1]) & (HAS_PORTS | (protocol is not None))
    return match.fill_null(False)
