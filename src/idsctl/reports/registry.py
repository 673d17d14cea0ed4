"""The report formats. A new one is a file with `render(audit)`, which yields text, and an entry."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    module: str
    options: tuple[str, ...] = ()
    """The fields of a `Policy` that apply. A format that has any is one of rules."""


_OF_RULES = ("evidence", "expire", "max_rules", "never_block")

FORMATS = {
    "text": Format("idsctl.reports.text"),
    "json": Format("idsctl.reports.json"),
    "nft": Format("idsctl.reports.nft", (*_OF_RULES, "rate_limit")),
    "ovs": Format("idsctl.reports.ovs", (*_OF_RULES, "meter")),
}
