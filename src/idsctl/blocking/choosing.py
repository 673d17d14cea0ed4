"""Choosing the rules. A wrong block is an outage, so any doubt withholds one, with its reason."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_address, ip_network
from typing import Any

import polars as pl
from polars import col

from idsctl.blocking.evidence import PAIR, SERVICE, Evidence, pair_hash
from idsctl.blocking.policy import Address, Cuts, Policy, Reason, Rule, Withheld
from idsctl.flows import addresses
from idsctl.flows.addresses import Blocks, Network
from idsctl.flows.protocols import ICMP, ICMPV6, TCP

_SWEEP_SERVICES = 10
_CROWD, _CROWD_SECONDS = 10, 60
_HEAVY_PACKETS, _HEAVY_RATE = 1000, 100
_LEAST_CONVICTED = 0.25
"""Of the flows that a rule would have stopped. A busy service collects false alarms."""
_UPKEEP = {ICMP: [3], ICMPV6: [1, 2, 133, 134, 135, 136, 137]}
"""Unreachable, too big, and neighbour discovery."""
_MOST_LISTED = 1000

_IS_OPEN = col("reason").is_null()
_CASE = [*SERVICE, "source_port", "flows", "reason"]


def choose(evidence: Evidence, policy: Policy, controllers: Iterable[str], can_limit: bool) -> Cuts:
    """`controllers` are names or addresses."""
    protected = _addresses_among(controllers)
    flows = _screened(evidence.convicted(), protected, policy.never_block)
    flows = _with_floods(_withhold(flows, _is_answer(), Reason.VICTIM))

    limits = _limits(flows.filter(col("reason") == Reason.FORGED))
    drops = _drops(flows.filter(_IS_OPEN), evidence.acquitted(flows), policy.evidence)
    cases = _ranked(pl.concat([limits.select(_CASE), drops.select(_CASE)]))
    cases = _withhold(cases, col("flows") < policy.evidence, Reason.EVIDENCE)
    cases = _withhold(cases, col("attacker").is_null() & (not can_limit), Reason.NO_METER)
    cases = _withhold(cases, _IS_OPEN.cum_sum() > policy.max_rules, Reason.CAP)

    screened = _by_service(flows.filter(~_IS_OPEN), "reason").select(_CASE)
    by_reason = _ranked(pl.concat([cases, screened])).partition_by("reason", as_dict=True)
    return Cuts(
        _rules(cases.filter(_IS_OPEN)),
        {each: _withheld(by_reason[each,]) for each in Reason if (each,) in by_reason},
        _without_overlaps([*protected, *policy.never_block]),
    )


def _screened(flows: pl.DataFrame, protected: list[Network], spared: list[Network]) -> pl.DataFrame:
    """Withhold the flows that could never make a rule, however many they were."""
    attackers, victims = (addresses.to_bytes(flows[end].to_arrow()) for end in PAIR)
    are_hosts = addresses.is_host(attackers) & addresses.is_host(victims) & (attackers != victims)
    are_hosts &= addresses.is_ipv4(attackers) == addresses.is_ipv4(victims)
    is_upkeep = (col("protocol").eq(each) & col("port").is_in(_UPKEEP[each]) for each in _UPKEEP)
    doubts = {
        Reason.NO_HOSTS: pl.lit(pl.Series(~are_hosts)),
        Reason.CONTROLLER: pl.lit(pl.Series(Blocks(protected).hold(attackers))),
        Reason.NEVER_BLOCK: pl.lit(pl.Series(Blocks(spared).hold(attackers))),
        Reason.ANOMALY: col("is_anomaly"),
        Reason.NO_SERVICE: col("protocol").is_null() | col("needs_port") & col("port").is_null(),
        Reason.UPKEEP: pl.any_horizontal(is_upkeep),
    }
    flows = flows.with_columns(reason=pl.lit(None, pl.String))
    for reason, doubt in doubts.items():
        flows = _withhold(flows, doubt, reason)
    return flows


def _is_answer() -> pl.Expr:
    """Where two hosts accuse each other and direction is in doubt, the lesser charge goes."""
    hosts = pl.min_horizontal(PAIR), pl.max_horizontal(PAIR)
    return col("may_be_answer") & (2 * pl.len().over(PAIR) <= pl.len().over(hosts))


def _with_floods(flows: pl.DataFrame) -> pl.DataFrame:
    """Flows that prove nothing of their source are withheld if called a flood, or like one."""
    is_doubtful, target = _IS_OPEN & ~col("is_proven"), ["victim", "protocol"]
    sources = col("attacker").filter(is_doubtful).n_unique()
    is_crowd = sources.over(*target, col("start") // _CROWD_SECONDS) >= _CROWD

    packets = col("packets").filter(is_doubtful).sum()
    seconds = col("end").filter(is_doubtful).max() - col("start").filter(is_doubtful).min()
    is_heavy = (packets >= _HEAVY_PACKETS) & (packets >= _HEAVY_RATE * seconds)
    # A fast TCP scan is as heavy as a flood, but not on any one port.
    is_heavy = is_heavy.over(*PAIR, "protocol", pl.when(col("protocol") == TCP).then("port"))

    flows = flows.with_columns(sign=is_doubtful & (col("is_called_flood") | is_crowd | is_heavy))
    return _withhold(flows, is_doubtful & col("sign").any().over(*PAIR, "protocol"), Reason.FORGED)


def _limits(floods: pl.DataFrame) -> pl.DataFrame:
    """One for each flooded service. If ports are sprayed, one for the port that the flood comes
    from, as a reflected one does, or else for the whole protocol."""
    target = ["victim", "protocol"]

    def is_common(port: str) -> pl.Expr:
        return _SWEEP_SERVICES * pl.len().over(*target, port) > pl.len().over(target)

    is_aimed = is_common("port")
    # A few strays beside an aimed flood are no reason to limit all of the victim's services.
    is_aimed |= (~is_aimed).sum().over(target) * 2 < pl.len().over(target)
    narrowed = floods.with_columns(
        port=pl.when(is_aimed).then("port"),
        source_port=pl.when(~is_aimed & is_common("source_port")).then("source_port"),
    )
    limits = narrowed.group_by(*target, "port", "source_port").agg(flows=pl.len())
    return limits.with_columns(attacker=pl.lit(None, pl.String), reason=pl.lit(None, pl.String))


def _drops(flows: pl.DataFrame, acquitted: pl.DataFrame, least: int) -> pl.DataFrame:
    """One for each service, or for the pair of hosts if many were swept."""
    services = _by_service(flows).with_columns(pair_hash(), reason=pl.lit(None, pl.String))

    def weighed(cases: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
        cases = cases.join(
            acquitted.group_by(keys).agg(pl.sum("acquitted")), keys, "left", nulls_equal=True
        )
        is_rare = col("flows") < _LEAST_CONVICTED * (col("flows") + col("acquitted").fill_null(0))
        return _withhold(cases, is_rare & (col("flows") >= least), Reason.ACQUITTED)

    swept = services.filter(pl.len().over(PAIR) >= _SWEEP_SERVICES)
    pairs = swept.group_by(*PAIR, "pair", "reason").agg(pl.sum("flows"))
    pairs = weighed(pairs, ["pair"]).filter(_IS_OPEN)
    rest = weighed(services.join(pairs, PAIR, "anti"), ["pair", "protocol", "port"])
    return pl.concat([rest, pairs], how="diagonal")


def _by_service(flows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    counted = flows.group_by(*SERVICE, *keys).agg(flows=pl.len())
    return counted.with_columns(source_port=pl.lit(None, pl.Int64))


def _withhold(cases: pl.DataFrame, doubt: pl.Expr, reason: Reason) -> pl.DataFrame:
    """The first reason that applies is the one that is given."""
    return cases.with_columns(col("reason").fill_null(pl.when(doubt).then(pl.lit(reason.value))))


def _ranked(cases: pl.DataFrame) -> pl.DataFrame:
    order = ["flows", *SERVICE, "source_port"]
    return cases.sort(order, descending=[name == "flows" for name in order])


def _withheld(cases: pl.DataFrame) -> Withheld:
    return Withheld(int(cases["flows"].sum()), len(cases), _rules(cases.head(_MOST_LISTED)))


def _rules(cases: pl.DataFrame) -> list[Rule]:
    def rule(case: dict[str, Any]) -> Rule:
        ends: dict[str, Any] = {end: case[end] and _address(case[end]) for end in PAIR}
        return Rule(**case | ends)

    rules = []
    for case in cases.drop("reason").drop_nulls("victim").iter_rows(named=True):
        with suppress(ValueError):  # Then it was withheld, and is only counted.
            rules.append(rule(case))
    return rules


def _address(text: str) -> Address:
    """Through its number, which leaves behind any text, such as an IPv6 zone."""
    address = ip_address(ip_address(text).packed)
    return getattr(address, "ipv4_mapped", None) or address


def _addresses_among(names: Iterable[str]) -> list[Network]:
    found = []
    for name in names:
        with suppress(ValueError):
            found.append(ip_network(_address(name)))
    return found


def _without_overlaps(networks: list[Network]) -> list[Network]:
    ipv4 = (each for each in networks if isinstance(each, IPv4Network))
    ipv6 = (IPv6Network((int(each[0]), each.prefixlen)) for each in networks if each.version == 6)
    return [*collapse_addresses(ipv4), *collapse_addresses(ipv6)]
