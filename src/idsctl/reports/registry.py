"""The report formats. A new one is a file with `render(result)`, which yields text, and an entry.

Option parsing imports this module at start-up, so each renderer is imported when it is used.
"""

import mimetypes
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from idsctl.errors import UsageError

if TYPE_CHECKING:
    from idsctl.reports.results import Result

MAX_INCIDENTS = 1_000_000
"""About what a spreadsheet has rows for."""


@dataclass(frozen=True)
class Format:
    """One report format: where its renderer is, and what that needs."""

    module: str
    takes: Literal["report", "table", "alerts", "rules"] = "report"
    """A `Report`; a `Report` of verdicts or else `Rows`; an `AlertStream`; or a `RuleSet`."""
    top: int = 0
    """The incidents that it lists by default. With 0 it needs no summary at all."""
    options: tuple[str, ...] = ()
    """The fields of a `Policy` that apply. With `meter`, it can limit a rate only if given one."""
    longest_expiry: tuple[int, str] | None = None
    """The most seconds that a rule can last, and whose limit that is."""


_POLICY = ("evidence", "expire", "max_rules", "never_block", "ignore_drift")

FORMATS = {
    "text": Format("idsctl.reports.text.report", top=5),
    "json": Format("idsctl.reports.json", top=10_000),
    "html": Format("idsctl.reports.html.page", top=1000),
    "csv": Format("idsctl.reports.csv", "table", top=MAX_INCIDENTS),
    "eve": Format("idsctl.reports.eve", "alerts"),
    "nft": Format("idsctl.firewall.nftables", "rules", options=(*_POLICY, "rate_limit")),
    "ovs": Format(
        "idsctl.firewall.ovs",
        "rules",
        options=(*_POLICY, "meter"),
        longest_expiry=(0xFFFF, "OpenFlow"),
    ),
}


def render(result: "Result", format: str) -> Iterator[str]:
    """Yield a result's text in a format that takes it. A stream's text comes as it is known."""
    pieces: Iterator[str] = import_module(FORMATS[format].module).render(result)
    return pieces


def format_for(output: str, default: str | None = None) -> str:
    """Return the format that an output's name implies, or else `default`, or else text."""
    if output.endswith(("eve.json", ".jsonl", ".ndjson")):
        return "eve"
    if (suffix := Path(output).suffix[1:]) in FORMATS:
        return suffix
    if suffix in ("parquet", "joblib"):
        raise _no_such_format(output, suffix)
    media_type, compression = mimetypes.MimeTypes().guess_type(output)
    if compression:
        raise UsageError(f"{output}: reports are not compressed; pipe one through {compression}")
    if media_type is None:
        return default or "text"
    name = "text" if media_type == "text/plain" else media_type.partition("/")[2]
    if name not in FORMATS:
        raise _no_such_format(output, name)
    return name


def _no_such_format(output: str, name: str) -> UsageError:
    return UsageError(f"{output}: no such format as {name}; give --format {'|'.join(FORMATS)}")
