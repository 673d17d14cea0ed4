"""Rules for `nft -f -`.

They are elements of sets in a table of our own, since only elements can expire. The chains that
consult the sets are written anew each time, and earlier elements stay until their time is up.

Connection tracking is not used, since a flood would fill its table for the whole machine. Replies
are known as in a reflexive access list: a packet from a rule's victim opens the way back.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from idsctl.firewall import comments
from idsctl.firewall.policy import FirewallRule, Policy, RuleSet
from idsctl.flows.protocols import ECHO_REQUESTS, ICMP, ICMPV6, TCP, WITH_PORTS

_TABLE = "inet idsctl"
_HOOKS = ("input", "forward", "output")
"""A packet passes one of them, and there has the addresses that the site's own hosts see."""
_PRIORITY = -10
_MAX_TRACKED, _TRACKED_FOR = 262_144, 180
"""Connections, and seconds of silence."""


@dataclass(frozen=True)
class _Family:
    version: int
    header: str
    icmp: str
    echo: int
    later_fragment: str

    def key(self, fields: tuple[str, ...], is_reversed: bool = False) -> str:
        """How nft finds these fields in a packet to the victim, or reversed, in one from it."""
        names = (_OPPOSITES.get(each, each) if is_reversed else each for each in fields)
        return " . ".join(self.field(name)[0] for name in names)

    def declare(self, name: str, fields: tuple[str, ...], settings: str) -> str:
        kind = " . ".join(self.field(each)[1] for each in fields)
        return f"  set {name}{self.version} {{ type {kind}; {settings}; }}"

    def field(self, name: str) -> tuple[str, str]:
        """Return how nft finds a field of a rule in a packet, and its type."""
        address, icmp = f"ipv{self.version}_addr", self.icmp
        return {
            "attacker": (f"{self.header} saddr", address),
            "victim": (f"{self.header} daddr", address),
            "protocol": ("meta l4proto", "inet_proto"),
            "port": ("th dport", "inet_service"),
            "source_port": ("th sport", "inet_service"),
            "type": (f"{icmp} type", f"{icmp}_type"),
        }[name]


_OPPOSITES = {
    "attacker": "victim",
    "victim": "attacker",
    "port": "source_port",
    "source_port": "port",
}
_FAMILIES = (
    _Family(4, "ip", "icmp", ECHO_REQUESTS[ICMP], "ip frag-off & 0x1fff != 0"),
    _Family(6, "ip6", "icmpv6", ECHO_REQUESTS[ICMPV6], "frag frag-off != 0"),
)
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
_SETS = {
    **_DROPS,
    **_LIMITS,
    "drop_open": _DROPS["drop_port"],
    "limit_fragments": ("victim",),
    "track_protocol": _LIMITS["limit_protocol"],
    "track_source_port": _LIMITS["limit_source_port"],
}
"""A look-up in a set of limits would count against the rate, so what to track is listed apart."""
_REPLIES = {
    "replies_by_port": ("attacker", "victim", "protocol", "source_port", "port"),
    "replies": ("attacker", "victim", "protocol"),
}


def render(rule_set: RuleSet) -> Iterator[str]:
    """Yield the script that applies the rules."""
    policy = rule_set.policy
    lines = [
        *comments.preamble(rule_set, "nft -f FILE", f"nft delete table {_TABLE}"),
        *_table(policy),
        *(line for rule in rule_set.rules for line in _elements(rule, policy)),
        *_fragment_limits(rule_set, policy),
        *_exemptions(rule_set, policy),
        *comments.withheld(rule_set),
    ]
    yield "\n".join([*lines, ""])


def _table(policy: Policy) -> Iterator[str]:
    yield from ("", f"add table {_TABLE}", f"flush table {_TABLE}", f"table {_TABLE} {{")
    learned = f"flags dynamic, timeout; timeout {_TRACKED_FOR}s; size {_MAX_TRACKED}"
    for family in _FAMILIES:
        for name, fields in _SETS.items():
            limit = f";{_limit(policy)}" * name.startswith("limit")
            yield family.declare(name, fields, f"flags timeout{limit}")
        yield from (family.declare(name, fields, learned) for name, fields in _REPLIES.items())
        yield family.declare("spared", ("attacker",), "flags interval, timeout")
    for family in _FAMILIES:
        for name, rules in _chains(family).items():
            yield from (f"  chain {name}{family.version} {{", *(f"    {it}" for it in rules), "  }")
    yield "  chain cut { meta nfproto vmap { ipv4 : goto cut4, ipv6 : goto cut6 }; }"
    for hook in _HOOKS:
        yield f"  chain {hook} {{ type filter hook {hook} priority {_PRIORITY}; jump cut; }}"
    yield "}"


def _chains(family: _Family) -> dict[str, list[str]]:
    """The chains by name. Each comes before those that jump to it."""
    version, with_ports = family.version, f"{{ {', '.join(map(str, WITH_PORTS))} }}"

    def find(name: str, is_reversed: bool = False) -> str:
        return f"{family.key((_SETS | _REPLIES)[name], is_reversed)} @{name}{version}"

    def drop(*names: str) -> list[str]:
        return [f"{find(name)} counter drop" for name in names]

    def learn(name: str, is_reversed: bool) -> str:
        return f"update @{name}{version} {{ {family.key(_REPLIES[name], is_reversed)} }}"

    pass_replies = [f"{find(name)} {learn(name, False)} return" for name in _REPLIES]
    pass_exempt = f"{family.header} saddr @spared{version} return"
    tracked = "drop_pair", "drop_protocol", "drop_port", "track_protocol", "track_source_port"
    return {
        "learn": [
            f"meta l4proto {with_ports} {learn('replies_by_port', True)} return",
            learn("replies", True),
        ],
        "track": [f"{find(name, True)} goto learn{version}" for name in tracked],
        "drop": [
            *drop("drop_type"),
            f"{family.icmp} type {family.echo} {drop('drop_pair')[0]}",
            *pass_replies,
            f"meta l4proto {with_ports} {drop('drop_pair')[0]}",
            *drop("drop_protocol", "drop_port"),
        ],
        "fragments": [pass_exempt, *drop("limit_fragments")],
        "cut": [
            f"{family.later_fragment} goto fragments{version}",
            *drop("drop_open"),
            f"meta l4proto {TCP} tcp flags & (ack | rst) != 0 return",
            f"meta l4proto != {{ {TCP}, {ICMP}, {ICMPV6} }} jump track{version}",
            f"jump drop{version}",
            pass_exempt,
            *drop("limit_port", "limit_type"),
            *pass_replies,
            *drop("limit_source_port", "limit_protocol"),
        ],
    }


def _elements(rule: FirewallRule, policy: Policy) -> Iterator[str]:
    fields = "attacker", "victim", "protocol", "port", "source_port"
    given = {name: value for name in fields if (value := getattr(rule, name)) is not None}
    if rule.port is not None and rule.protocol not in WITH_PORTS:
        given["type"] = given.pop("port")
        del given["protocol"]
    name = "drop_open" if rule.cuts_open else _SET_WITH[*given,]
    place, key = f"{name}{rule.victim.version}", " . ".join(map(str, given.values()))
    yield comments.heading(rule)
    yield from _element(place, key, rule.expire, "" if rule.attacker else _limit(policy))
    if rule.needs_tracking and not rule.attacker:
        yield from _element(place.replace("limit", "track"), key, rule.expire)


def _fragment_limits(rule_set: RuleSet, policy: Policy) -> Iterator[str]:
    yield from [comments.FRAGMENTS] if rule_set.fragment_limits else ()
    for victim, expire in rule_set.fragment_limits.items():
        yield from _element(f"limit_fragments{victim.version}", str(victim), expire, _limit(policy))


def _element(name: str, key: str, expire: int, limit: str = "") -> Iterator[str]:
    """Adding an element twice would not renew its timeout, and only one that exists can go."""
    place = f"element {_TABLE} {name}"
    yield from (f"add {place} {{ {key} }}", f"delete {place} {{ {key} }}")
    yield f"add {place} {{ {key}{limit} timeout {expire}s }}"


def _limit(policy: Policy) -> str:
    """With this, an element matches only the packets that exceed the rate."""
    return f" limit rate over {policy.rate_limit}/second burst {policy.rate_limit} packets"


def _exemptions(rule_set: RuleSet, policy: Policy) -> Iterator[str]:
    for family in _FAMILIES if rule_set.limits else ():
        if own := [each for each in rule_set.spared if each.version == family.version]:
            place = f"{_TABLE} spared{family.version}"
            elements = ", ".join(f"{each} timeout {policy.expire}s" for each in own)
            yield comments.EXEMPT
            yield from (f"flush set {place}", f"add element {place} {{ {elements} }}")
