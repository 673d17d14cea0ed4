"""Rules for `nft -f -`.

They are elements of sets in a table of our own, since only elements can expire. The chains that
consult the sets are written anew each time, and earlier elements stay until their time is up.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from idsctl.blocking.policy import Cuts, Policy, Rule
from idsctl.flows.protocols import TCP, WITH_PORTS
from idsctl.reports import remarks
from idsctl.reports.audit import Audit

_TABLE = "inet idsctl"
_HOOKS = ("input", "forward", "output")
"""A packet passes one of them, and there has the addresses that the site's own hosts see."""
_PRIORITY = -10


@dataclass(frozen=True)
class _Family:
    version: int
    header: str

    def field(self, name: str) -> tuple[str, str]:
        """Return how nft finds a field of a rule in a packet, and its type."""
        address, icmp = f"ipv{self.version}_addr", "icmp" if self.version == 4 else "icmpv6"
        return {
            "attacker": (f"{self.header} saddr", address),
            "victim": (f"{self.header} daddr", address),
            "protocol": ("meta l4proto", "inet_proto"),
            "port": ("th dport", "inet_service"),
            "source_port": ("th sport", "inet_service"),
            "type": (f"{icmp} type", f"{icmp}_type"),
        }[name]


_FAMILIES = (_Family(4, "ip"), _Family(6, "ip6"))
_DROPS = {
    "drop_pair": ("attacker", "victim"),
    "drop_protocol": ("attacker", "victim", "protocol"),
    "drop_port": ("attacker", "victim", "protocol", "port"),
    "drop_type": ("attacker", "victim", "type"),
}
_LIMITS = {
    "limit_port": ("victim", "protocol", "port"),
    "limit_source_port": ("victim", "protocol", "source_port"),
    "limit_type": ("victim", "type"),
    "limit_protocol": ("victim", "protocol"),
}
_SET_WITH = {fields: name for name, fields in (_DROPS | _LIMITS).items()}


def render(audit: Audit) -> Iterator[str]:
    cuts, policy = audit.cut(can_limit=True), audit.view.policy
    lines = [
        *remarks.preamble(cuts, policy, "nft -f FILE", f"nft delete table {_TABLE}"),
        *_table(policy),
        *(line for rule in cuts.rules for line in _element(rule, policy)),
        *_spared(cuts, policy),
        *remarks.withheld(cuts),
    ]
    yield "\n".join([*lines, ""])


def _table(policy: Policy) -> Iterator[str]:
    def lookups(sets: dict[str, tuple[str, ...]]) -> Iterator[str]:
        for family in _FAMILIES:
            for name, fields in sets.items():
                key = " . ".join(family.field(each)[0] for each in fields)
                yield f"    {key} @{name}{family.version} counter drop"

    yield from ("", f"add table {_TABLE}", f"flush table {_TABLE}", f"table {_TABLE} {{")
    for family in _FAMILIES:
        for name, fields in (_DROPS | _LIMITS).items():
            kind = " . ".join(family.field(each)[1] for each in fields)
            limit = f"{_limit(policy)};" * (name in _LIMITS)
            yield f"  set {name}{family.version} {{ type {kind}; flags timeout;{limit} }}"
        kind = family.field("attacker")[1]
        yield f"  set spared{family.version} {{ type {kind}; flags interval, timeout; }}"
    yield "  chain cut {"
    yield from lookups(_DROPS)
    yield from (f"    {each.header} saddr @spared{each.version} return" for each in _FAMILIES)
    yield f"    meta l4proto {TCP} tcp flags & (syn | ack) != syn return"
    yield from lookups(_LIMITS)
    yield "  }"
    for hook in _HOOKS:
        yield f"  chain {hook} {{ type filter hook {hook} priority {_PRIORITY}; jump cut; }}"
    yield "}"


def _element(rule: Rule, policy: Policy) -> Iterator[str]:
    """Adding an element twice would not renew its timeout, and only one that exists can go."""
    given = {name: value for name, value in vars(rule).items() if value is not None}
    del given["flows"]
    if rule.port is not None and rule.protocol not in WITH_PORTS:
        given["type"] = given.pop("port")
        del given["protocol"]
    place = f"element {_TABLE} {_SET_WITH[*given,]}{rule.victim.version}"
    key, limit = " . ".join(map(str, given.values())), "" if rule.attacker else _limit(policy)
    added = f"add {place} {{ {key}{limit} timeout {policy.expire}s }}"
    yield remarks.heading(rule)
    yield from (f"add {place} {{ {key} }}", f"delete {place} {{ {key} }}", added)


def _limit(policy: Policy) -> str:
    """With this, an element matches only the packets that exceed the rate."""
    return f" limit rate over {policy.rate_limit}/second burst {policy.rate_limit} packets"


def _spared(cuts: Cuts, policy: Policy) -> Iterator[str]:
    for family in _FAMILIES if cuts.limits else ():
        if own := [each for each in cuts.spared if each.version == family.version]:
            place = f"{_TABLE} spared{family.version}"
            elements = ", ".join(f"{each} timeout {policy.expire}s" for each in own)
            yield remarks.SPARED
            yield from (f"flush set {place}", f"add element {place} {{ {elements} }}")
