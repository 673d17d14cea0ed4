"""The report formats. A new one is a file with `render(audit)`, which yields text, and an entry."""

from dataclasses import dataclass

MOST_INCIDENTS = 1_000_000
"""About what a spreadsheet has rows for."""


@dataclass(frozen=True)
class Format:
    module: str
    top: int = 0
    """The incidents that it lists by default. With 0 it needs no summary at all."""
    options: tuple[str, ...] = ()
    """The fields of a `Policy` that apply. A format that has any is one of rules."""


_OF_RULES = ("evidence", "expire", "max_rules", "never_block", "ignore_drift")

FORMATS = {
    "text": Format("idsctl.reports.text.report", top=5),
    "json": Format("idsctl.reports.json", top=10_000),
    "html": Format("idsctl.reports.html.page", top=1000),
    "csv": Format("idsctl.reports.csv", top=MOST_INCIDENTS),
    "eve": Format("idsctl.reports.eve"),
    "nft": Format("idsctl.firewall.nftables", options=(*_OF_RULES, "rate_limit")),
    "ovs": Format("idsctl.firewall.ovs", options=(*_OF_RULES, "meter")),
}
