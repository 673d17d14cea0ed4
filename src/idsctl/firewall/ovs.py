"""Flows for `ovs-ofctl add-flows`, marked by a cookie of our own."""

from collections.abc import Iterator
from dataclasses import replace

from idsctl.firewall import comments
from idsctl.firewall.policy import FirewallRule, Policy, RuleSet
from idsctl.flows.protocols import ECHO_REQUESTS, ICMP, ICMPV6, TCP, WITH_PORTS

_COOKIE = f"{int.from_bytes(b'idsctl'):#x}"
_TRACK, _DROP, _EXEMPT, _LIMIT, _WIDE_LIMIT = 65_010, 65_000, 64_990, 64_985, 64_980
"""Priorities."""
_UNSEEN, _RESUBMIT = "reg15=0/0x80000000", "load:1->NXM_NX_REG15[31],resubmit(,0)"
"""A packet that passes a limit is marked and looked up again, so the switch's own flows decide."""
_UNTRACKED, _WHOLE = "reg15=0/0xc0000000", "ip_frag=no"
_ZONE = 0x6964
"""Our zone of connection tracking."""
_NETWORK = {4: ("ip", "nw"), 6: ("ipv6", "ipv6")}


def render(rule_set: RuleSet) -> Iterator[str]:
    """Yield the OpenFlow flows that apply the rules."""
    policy = rule_set.policy
    command = "ovs-ofctl -O OpenFlow13" if rule_set.limits else "ovs-ofctl"
    undo = f"{command} del-flows BRIDGE cookie={_COOKIE}/-1"
    lines = [
        *comments.preamble(rule_set, f"{command} add-flows BRIDGE FILE", undo),
        *(line for rule in rule_set.rules for line in _lines(rule, policy)),
        *_fragment_limits(rule_set, policy),
        *_exemptions(rule_set, policy),
        *comments.withheld(rule_set),
    ]
    yield "\n".join([*lines, ""])


def _lines(rule: FirewallRule, policy: Policy) -> Iterator[str]:
    yield comments.heading(rule)
    for each in _by_protocol(rule):
        match, meter = _match(each), f"meter:{policy.meter}"
        priority = _DROP if each.attacker else _WIDE_LIMIT if each.port is None else _LIMIT
        if each.protocol == TCP and not each.cuts_open:
            match += ["tcp_flags=-ack-rst", _WHOLE]  # A fragment's flags read as 0.
        if each.needs_tracking:
            yield from _passing_replies(each, priority)
            match += ["ct_state=+trk-rpl"]
            meter += ",ct_clear"
        actions = "drop" if each.attacker else f"{meter},{_RESUBMIT}"
        yield _flow(priority, [*match, _UNSEEN], actions, each.expire)


def _by_protocol(rule: FirewallRule) -> list[FirewallRule]:
    """A rule for a pair of hosts stops whatever has ports, and ping."""
    if rule.protocol is not None:
        return [rule]
    icmp = ICMP if rule.victim.version == 4 else ICMPV6
    ping = replace(rule, protocol=icmp, port=ECHO_REQUESTS[icmp])
    return [*(replace(rule, protocol=protocol) for protocol in WITH_PORTS), ping]


def _match(rule: FirewallRule, is_reversed: bool = False) -> list[str]:
    """The packets to the victim, or reversed, those from it."""
    ethertype, prefix = _NETWORK[rule.victim.version]
    source, destination = ("dst", "src") if is_reversed else ("src", "dst")
    fields = {
        f"{prefix}_{source}": rule.attacker,
        f"{prefix}_{destination}": rule.victim,
        "nw_proto": rule.protocol,
        f"tp_{source}": rule.source_port,
        f"tp_{destination}" if rule.protocol in WITH_PORTS else "icmp_type": rule.port,
    }
    return [ethertype, *(f"{name}={each}" for name, each in fields.items() if each is not None)]


def _passing_replies(rule: FirewallRule, priority: int) -> Iterator[str]:
    """Track what the victim sends, in a zone of our own, and look the answers up there."""
    commit = f"ct(commit,zone={_ZONE}),load:1->NXM_NX_REG15[30],resubmit(,0)"
    yield _flow(_TRACK, [*_match(rule, is_reversed=True), _UNTRACKED], commit, rule.expire)
    match = [*_match(rule), _UNSEEN]
    look_up = f"ct(zone={_ZONE},table=0)"
    yield _flow(priority, [*match, _WHOLE, "ct_state=-trk"], look_up, rule.expire)
    yield _flow(priority, [*match, "ct_state=+trk+rpl"], f"ct_clear,{_RESUBMIT}", rule.expire)


def _fragment_limits(rule_set: RuleSet, policy: Policy) -> Iterator[str]:
    yield from [comments.FRAGMENTS] if rule_set.fragment_limits else ()
    for victim, expire in rule_set.fragment_limits.items():
        ethertype, prefix = _NETWORK[victim.version]
        match = [ethertype, f"{prefix}_dst={victim}", "ip_frag=yes", _UNSEEN]
        yield _flow(_LIMIT, match, f"meter:{policy.meter},{_RESUBMIT}", expire)


def _exemptions(rule_set: RuleSet, policy: Policy) -> Iterator[str]:
    if rule_set.limits and rule_set.spared:
        yield comments.EXEMPT
        for block in rule_set.spared:
            ethertype, prefix = _NETWORK[block.version]
            match = [ethertype, f"{prefix}_src={block}", _UNSEEN]
            yield _flow(_EXEMPT, match, _RESUBMIT, policy.expire)


def _flow(priority: int, match: list[str], actions: str, expire: int) -> str:
    kept = f"cookie={_COOKIE},hard_timeout={expire},priority={priority}"
    return ",".join([kept, *match, f"actions={actions}"])
