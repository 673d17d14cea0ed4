"""Flows for `ovs-ofctl add-flows`, marked by a cookie of our own."""

from collections.abc import Iterator

from idsctl.blocking.policy import Cuts, Policy, Rule
from idsctl.errors import UsageError
from idsctl.flows.protocols import TCP, WITH_PORTS
from idsctl.reports import remarks
from idsctl.reports.audit import Audit

_COOKIE = f"{int.from_bytes(b'idsctl'):#x}"
_LONGEST_TIMEOUT = 0xFFFF
_DROP, _SPARE, _LIMIT = 65_000, 64_990, 64_980
"""Priorities."""
_UNSEEN, _GO_ON = "reg15=0/0x80000000", "load:1->NXM_NX_REG15[31],resubmit(,0)"
"""A packet that passes a limit is marked and looked up again, so the switch's own flows decide."""
_NETWORK = {4: ("ip", "nw"), 6: ("ipv6", "ipv6")}


def render(audit: Audit) -> Iterator[str]:
    policy = audit.view.policy
    if policy.expire > _LONGEST_TIMEOUT:
        raise UsageError(f"--expire can be {_LONGEST_TIMEOUT:,} at most for OpenFlow")
    cuts = audit.cut(can_limit=policy.meter is not None)
    command = "ovs-ofctl -O OpenFlow13" if cuts.limits else "ovs-ofctl"
    undo = f"{command} del-flows BRIDGE cookie={_COOKIE}/-1"
    lines = [
        *remarks.preamble(cuts, policy, f"{command} add-flows BRIDGE FILE", undo),
        *(line for rule in cuts.rules for line in _lines(rule, policy)),
        *_spared(cuts, policy),
        *remarks.withheld(cuts),
    ]
    yield "\n".join([*lines, ""])


def _lines(rule: Rule, policy: Policy) -> Iterator[str]:
    ethertype, prefix = _NETWORK[rule.victim.version]
    fields = {
        f"{prefix}_src": rule.attacker,
        f"{prefix}_dst": rule.victim,
        "nw_proto": rule.protocol,
        "tp_src": rule.source_port,
        "tp_dst" if rule.protocol in WITH_PORTS else "icmp_type": rule.port,
    }
    match = [ethertype, *(f"{name}={each}" for name, each in fields.items() if each is not None)]
    yield remarks.heading(rule)
    if rule.attacker:
        yield _flow(_DROP, match, "drop", policy)
    else:
        match += ["tcp_flags=+syn-ack", _UNSEEN] if rule.protocol == TCP else [_UNSEEN]
        yield _flow(_LIMIT, match, f"meter:{policy.meter},{_GO_ON}", policy)


def _spared(cuts: Cuts, policy: Policy) -> Iterator[str]:
    if cuts.limits and cuts.spared:
        yield remarks.SPARED
        for block in cuts.spared:
            ethertype, prefix = _NETWORK[block.version]
            yield _flow(_SPARE, [ethertype, f"{prefix}_src={block}", _UNSEEN], _GO_ON, policy)


def _flow(priority: int, match: list[str], actions: str, policy: Policy) -> str:
    kept = f"cookie={_COOKIE},hard_timeout={policy.expire},priority={priority}"
    return ",".join([kept, *match, f"actions={actions}"])
