"""The comments in a file of rules, which both nft and ovs-ofctl pass over."""

from collections.abc import Iterator

from idsctl.firewall.policy import FirewallRule, RuleSet
from idsctl.flows.protocols import NAMES, WITH_PORTS

FRAGMENTS = "\n# Limit the IP fragments to flooded hosts."
EXEMPT = "\n# These sources are exempt from every limit."


def preamble(rule_set: RuleSet, apply: str, undo: str) -> Iterator[str]:
    """Yield the opening comments: the types of warning, and how to apply and undo the rules.

    A warning's own words name files and columns, and no text of an input may reach the rules.
    """
    for kind in rule_set.warning_types:
        yield f"# Warning ({kind}): {kind.meaning}. `idsctl report` has the details."
    count, expire = _counted(len(rule_set.rules), "rule"), rule_set.policy.expire
    yield f"# {count} from idsctl, in force for {expire:,} s at most."
    yield f"# Apply: {apply}"
    yield f"# Undo:  {undo}"


def heading(rule: FirewallRule) -> str:
    """Return the comment above a rule."""
    return f"\n# {'Drop' if rule.attacker else 'Limit'} {_describe(rule)}; for {rule.expire:,} s"


def withheld(rule_set: RuleSet) -> Iterator[str]:
    """Yield the closing comments: what made no rule, and why."""
    for reason, cases in rule_set.withheld.items():
        yield f"\n# Withheld ({_counted(cases.flows, 'flow')}): {reason.description}"
        yield from (f"#   {_describe(rule)}" for rule in cases.largest)
        if cases.largest and (unlisted := cases.cases - len(cases.largest)):
            yield f"#   and {unlisted:,} more"


def _describe(rule: FirewallRule) -> str:
    service = "everything"
    if rule.protocol is not None:
        service = NAMES.get(rule.protocol, f"protocol {rule.protocol}")
    if rule.port is not None:
        service += f" {'port' if rule.protocol in WITH_PORTS else 'type'} {rule.port}"
    if rule.source_port is not None:
        service += f" from port {rule.source_port}"
    return (
        f"{rule.attacker or 'anyone'} to {rule.victim}, {service}: {_counted(rule.flows, 'flow')}"
    )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
