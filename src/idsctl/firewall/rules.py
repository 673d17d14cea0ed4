"""Choosing the rules. A wrong block is an outage, so any doubt withholds one, with its reason."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_address, ip_network
from typing import Any

import polars as pl
from polars import col

from idsctl.diagnostics.warnings import ResultWarning
from idsctl.firewall.evidence import PAIR, SERVICE, Evidence
from idsctl.firewall.policy import Address, FirewallRule, Policy, Reason, RuleSet, Withheld
from idsctl.flows import addresses
from idsctl.flows.addresses import Cidr, CidrSet
from idsctl.flows.direction import HAS_PORTS, IS_ICMP
from idsctl.flows.protocols import (
    ECHO_REQUESTS,
    ICMP,
    ICMP_PAIRS,
    ICMPV6,
    ICMPV6_PAIRS,
    TCP,
)

_SWEEP = 10
"""Services."""
_CROWD = 10
"""Sources in a minute."""
_HEAVY_PACKETS, _HEAVY_RATE = 1000, 100
_COMMON_PORT = 0.1
"""The share of a flood that a port must have, not to count as sprayed."""
_UPKEEP = {ICMP: [3], ICMPV6: [1, 2, 133, 134, 135, 136, 137]}
"""Unreachable, too big, and neighbour discovery."""
_REQUESTS = {ICMP: [*dict(ICMP_PAIRS)], ICMPV6: [*dict(ICMPV6_PAIRS)]}
_MOST_LISTED = 1000

_FLOWS = pl.sum("flows")
_IS_OPEN = col("reason").is_null()
_NO_REASON = pl.lit(None, pl.String).alias("reason")
_IS_OUTWEIGHED = col("acquitting") > col("votes")
"""A busy service collects false alarms. Votes are counted, since flows may have failed to join."""


@dataclass(frozen=True)
class Circumstances:
    """What bears on the rules, beside the verdicts and the operator's policy."""

    controllers: Iterable[str]
    """Names or addresses."""
    warnings: list[ResultWarning]
    can_limit: bool
    now: float | None
    """Given if the findings are of a running sensor, whose rules expire from the last packet."""


def choose(evidence: Evidence, policy: Policy, given: Circumstances) -> RuleSet:
    protected, limit = _addresses_among(given.controllers), policy.max_rules
    age = (given.now - col("end")).clip(0).cast(int) if given.now else 0
    expire = pl.lit(policy.expire, pl.Int64) - age
    largest, counts = [], []
    for convicted, acquitted in evidence.by_victims([] if policy.ignore_drift else given.warnings):
        flows = _with_floods(_screened(convicted.with_columns(expire=expire), protected, policy))
        cases = _cases(flows, acquitted, policy, given.can_limit)
        largest.append(_ranked(cases).group_by("reason").head(limit + _MOST_LISTED))
        counts.append(cases.group_by("reason").agg(_FLOWS, cases=pl.len()))

    cases, stats = _ranked(pl.concat(largest)), pl.concat(counts)
    rules = cases.filter(_IS_OPEN).head(limit)

    def withheld(reason: Reason) -> Withheld:
        """Whatever is open, but for the rules, is over the cap."""
        is_own, less = (
            (_IS_OPEN, rules) if reason == Reason.CAP else (col("reason") == reason, rules.clear())
        )
        flows, count = stats.filter(is_own).select(pl.sum("flows", "cases")).row(0)
        listed = cases.filter(is_own).slice(len(less), _MOST_LISTED)
        return Withheld(flows - int(less["flows"].sum()), count - len(less), _rules(listed))

    return RuleSet(
        _rules(rules),
        {reason: own for reason in Reason if (own := withheld(reason)).cases},
        _without_overlaps([*protected, *policy.never_block]),
    )


def _cases(
    flows: pl.DataFrame, acquitted: pl.DataFrame, policy: Policy, can_limit: bool
) -> pl.DataFrame:
    """The rules that these flows would make, with the reason for any that is withheld."""
    limits = _limits(flows.filter(col("reason") == Reason.FORGED), acquitted)
    drops = _drops(flows.filter(_IS_OPEN), acquitted, policy.evidence)
    cases = pl.concat([limits, drops], how="diagonal").with_columns(
        cuts_open=(col("to_listener") >= policy.evidence) & col("port").is_not_null()
    )
    doubts = {
        Reason.EXPIRED: col("expire") <= 0,
        Reason.EVIDENCE: col("flows") < policy.evidence,
        Reason.ACQUITTED: _IS_OUTWEIGHED,
        Reason.NOT_OPENING: IS_ICMP & ~_has_type(_REQUESTS),
        Reason.UNPROVEN: (col("proven") < policy.evidence) & (col("touched") > 0),
        Reason.NO_METER: col("attacker").is_null() & (not can_limit),
    }
    screened = _counted(flows.filter(~_IS_OPEN), *SERVICE, "reason")
    return pl.concat([_withhold(cases.with_columns(_NO_REASON), doubts), screened], how="diagonal")


def _screened(flows: pl.DataFrame, protected: list[Cidr], policy: Policy) -> pl.DataFrame:
    """Withhold the flows that could never make a rule, however many they were."""
    attackers, victims = (addresses.to_bytes(flows[end].to_arrow()) for end in PAIR)
    are_hosts = addresses.is_host(attackers) & addresses.is_host(victims) & (attackers != victims)
    are_hosts &= addresses.is_ipv4(attackers) == addresses.is_ipv4(victims)
    doubts = {
        Reason.NO_HOSTS: pl.lit(pl.Series(~are_hosts)),
        Reason.CONTROLLER: pl.lit(pl.Series(CidrSet(protected).contains(attackers))),
        Reason.NEVER_BLOCK: pl.lit(pl.Series(CidrSet(policy.never_block).contains(attackers))),
        Reason.ANOMALY: col("is_anomaly"),
        Reason.DRIFT: col("is_drifted"),
        # These are too old to be of one attack with any flow whose rule would still be in force.
        Reason.EXPIRED: col("expire") <= -policy.expire,
        Reason.NO_SERVICE: col("protocol").is_null() | col("needs_port") & col("port").is_null(),
        Reason.UPKEEP: _has_type(_UPKEEP),
        Reason.VICTIM: _is_answer() | col("sent_nothing"),
        Reason.NOT_OPENING: ~col("is_opening"),
    }
    return _withhold(flows.with_columns(_NO_REASON), doubts)


def _has_type(types: dict[int, list[int]]) -> pl.Expr:
    """By the version of ICMP."""
    return pl.any_horizontal(col("protocol").eq(it) & col("port").is_in(types[it]) for it in types)


def _is_answer() -> pl.Expr:
    """Where two hosts accuse each other and direction is in doubt, the lesser charge goes."""
    return col("may_be_answer") & (_FLOWS.over(PAIR) <= col("returned"))


def _with_floods(flows: pl.DataFrame) -> pl.DataFrame:
    """Flows that prove nothing of their source are withheld if called a flood, or like one."""
    is_doubtful, target = _IS_OPEN & ~col("is_proven"), ["victim", "protocol"]
    sources = col("attacker").filter(is_doubtful).n_unique()
    is_crowd = sources.over(*target, "minute") >= _CROWD

    packets = col("packets").filter(is_doubtful).sum()
    seconds = col("end").filter(is_doubtful).max() - col("start").filter(is_doubtful).min()
    is_heavy = (packets >= _HEAVY_PACKETS) & (packets >= _HEAVY_RATE * seconds)
    # A fast TCP scan is as heavy as a flood, but not on any one port.
    tcp_port = pl.when(col("protocol") == TCP).then("port")
    is_heavy = is_heavy.over(*PAIR, "protocol", tcp_port, "minute")

    flows = flows.with_columns(sign=is_doubtful & (col("is_called_flood") | is_crowd | is_heavy))
    is_flood = is_doubtful & col("sign").any().over(PAIR)
    # Only packets that open a connection can be limited, and these may be of another kind.
    is_unknown = (
        (col("protocol") == TCP) & col("is_opening").is_null() & ~col("is_called_syn_flood")
    )
    return _withhold(flows, {Reason.NO_FLAGS: is_flood & is_unknown, Reason.FORGED: is_flood})


def _limits(floods: pl.DataFrame, acquitted: pl.DataFrame) -> pl.DataFrame:
    """One for each flooded service. If ports are sprayed, one for the port that the flood comes
    from, as a reflected one does, or else for the whole protocol."""
    target = ["target", "protocol"]
    # Fragments whose first was never seen have port 0, and say nothing of the others' ports.
    flood = [*map(col, target), col("port").eq_missing(0).alias("is_fragment")]

    def is_common(port: str) -> pl.Expr:
        return _FLOWS.over(*flood, port) > _COMMON_PORT * _FLOWS.over(flood)

    is_aimed = is_common("port") | IS_ICMP
    # A few strays beside an aimed flood are no reason to limit all of the victim's services.
    is_aimed |= (~is_aimed * col("flows")).sum().over(flood) * 2 < _FLOWS.over(flood)
    narrowed = floods.with_columns(
        attacker=pl.lit(None, pl.String),
        port=pl.when(is_aimed).then("port"),
        source_port=pl.when(~is_aimed & is_common("source_port")).then("source_port"),
    )
    keys = [*SERVICE, "source_port", "target"]
    by_minute = _counted(narrowed, *keys, "minute")
    aimed, sprayed = by_minute.drop_nulls("port"), by_minute.filter(col("port").is_null())
    meanwhile = [
        _beside(aimed, acquitted, *target, "minute", "port"),
        _beside(sprayed, acquitted, *target, "minute"),
    ]
    return (
        pl.concat(meanwhile)
        .group_by(keys)
        .agg(pl.sum("flows", "votes", "acquitting"), pl.max("expire"))
    )


def _drops(flows: pl.DataFrame, acquitted: pl.DataFrame, evidence: int) -> pl.DataFrame:
    """One for each service, or for the pair of hosts if many were swept.

    Answers to many clients look like a sweep, so only flows that could be probes make one.
    """
    hosts = ["origin", "target"]
    probed = _counted(flows.filter("is_probe"), *SERVICE).filter(pl.len().over(PAIR) >= _SWEEP)
    is_covered = HAS_PORTS | _has_type({it: [echo] for it, echo in ECHO_REQUESTS.items()})
    covered = flows.filter(is_covered)
    pairs = _counted(covered.join(probed, PAIR, "semi"), *PAIR, *hosts)
    pairs = _beside(pairs, acquitted, *hosts).filter(~_IS_OUTWEIGHED)
    pairs = pairs.with_columns(touched=col("benign") + col("back"))

    # A pair's rule cuts no open connection, so a service that was really used keeps its own.
    is_used = col("flows").filter("is_to_listener").sum().over(SERVICE) >= evidence
    is_apart = ~is_covered | is_used
    rest = pl.concat([flows.filter(~is_apart).join(pairs, PAIR, "anti"), flows.filter(is_apart)])
    services = _beside(_counted(rest, *SERVICE, *hosts), acquitted, *hosts, "protocol", "port")
    # Only in TCP and ICMP does a packet itself show that it is a reply.
    both_ways = _beside(services.select(*hosts, "protocol"), acquitted, *hosts, "protocol")
    back = pl.when((col("protocol") == TCP) | IS_ICMP).then(0).otherwise(both_ways["back"])
    services = services.with_columns(touched=col("benign") + back)
    return pl.concat([services, pairs], how="diagonal")


def _counted(flows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return flows.group_by(keys).agg(
        pl.sum("votes", "flows"),
        pl.max("expire"),
        proven=col("flows").filter("is_proven").sum(),
        to_listener=col("flows").filter("is_to_listener").sum(),
    )


def _beside(cases: pl.DataFrame, acquitted: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Add the counts of the acquitted flows that are alike in these."""
    counts = col("acquitting", "benign", "back")
    alike = acquitted.group_by(keys).agg(counts.sum())
    joined = cases.join(alike, keys, "left", nulls_equal=True, maintain_order="left")
    return joined.with_columns(counts.fill_null(0))


def _withhold(cases: pl.DataFrame, doubts: dict[Reason, pl.Expr]) -> pl.DataFrame:
    """The first reason that applies is the one that is given."""
    for reason, doubt in doubts.items():
        given = pl.when(doubt).then(pl.lit(reason.value))
        cases = cases.with_columns(col("reason").fill_null(given))
    return cases


def _ranked(cases: pl.DataFrame) -> pl.DataFrame:
    order = ["flows", *SERVICE, "source_port"]
    return cases.sort(order, descending=[name == "flows" for name in order])


def _rules(cases: pl.DataFrame) -> list[FirewallRule]:
    def rule(case: dict[str, Any]) -> FirewallRule:
        ends: dict[str, Any] = {end: case[end] and _address(case[end]) for end in PAIR}
        return FirewallRule(**case | ends)

    rules = []
    lasting = col("expire").clip(0), col("cuts_open").fill_null(False)
    cases = cases.select(*SERVICE, "source_port", "flows", *lasting)
    for case in cases.drop_nulls("victim").iter_rows(named=True):
        with suppress(ValueError):  # Then it was withheld, and is only counted.
            rules.append(rule(case))
    return rules


def _address(text: str) -> Address:
    """Through its number, which leaves behind any text, such as an IPv6 zone."""
    address = ip_address(ip_address(text).packed)
    return getattr(address, "ipv4_mapped", None) or address


def _addresses_among(names: Iterable[str]) -> list[Cidr]:
    found = []
    for name in names:
        with suppress(ValueError):
            found.append(ip_network(_address(name)))
    return found


def _without_overlaps(networks: list[Cidr]) -> list[Cidr]:
    ipv4 = (each for each in networks if isinstance(each, IPv4Network))
    ipv6 = (IPv6Network((int(each[0]), each.prefixlen)) for each in networks if each.version == 6)
    return [*collapse_addresses(ipv4), *collapse_addresses(ipv6)]
