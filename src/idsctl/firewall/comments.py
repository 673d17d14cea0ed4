"""The comments in a file of rules, which both nft and ovs-ofctl pass over."""

from collections.abc import Iterator

from idsctl.firewall.policy import FirewallRule, RuleSet
from idsctl.flows.protocols import NAMES, WITH_PORTS
from idsctl.reports.builder import Audit
from idsctl.reports.text.formatting import counted

FRAGMENTS = "\n# Limit the IP fragments to flooded hosts."
SPARED = "\n# No limit holds these sources up."


def preamble(cuts: RuleSet, audit: Audit, apply: str, undo: str) -> Iterator[str]:
    """A warning's own words name files and columns, and no text of an input may reach the rules."""
    for kind in dict.fromkeys(warning.type for warning in audit.warnings()):
        yield f"# Warning ({kind}): {kind.meaning}. `idsctl report` has the details."
    rules, expire = counted(len(cuts.rules), "rule"), audit.view.policy.expire
    yield f"# {rules} from idsctl, in force for {expire:,} s at most."
    yield f"# Apply: {apply}"
    yield f"# Undo:  {undo}"


def heading(rule: FirewallRule) -> str:
    return f"\n# {'Drop' if rule.attacker else 'Limit'} {_describe(rule)}; for {rule.expire:,} s"


def withheld(cuts: RuleSet) -> Iterator[str]:
    for reason, cases in cuts.withheld.items():
        yield f"\n# Withheld ({counted(cases.flows, 'flow')}): {reason}"
        yield from (f"#   {_describe(rule)}" for rule in cases.largest)
        if cases.largest and (rest := cases.cases - len(cases.largest)):
            yield f"#   and {rest:,} more"


def _describe(rule: FirewallRule) -> str:
    service = "everything"
    if rule.protocol is not None:
        service = NAMES.get(rule.protocol, f"protocol {rule.protocol}")
    if rule.port is not None:
        service += f" {'port' if rule.protocol in WITH_PORTS else 'type'} {rule.port}"
    if rule.source_port is not None:
        service += f" from port {rule.source_port}"
    return f"{rule.attacker or 'anyone'} to {rule.victim}, {service}: {counted(rule.flows, 'flow')}"
