"""Incidents in words."""

from collections.abc import Iterator
from typing import Any

from idsctl.errors import listing
from idsctl.flows.protocols import NAMES
from idsctl.incidents.incident import Incident, TopN
from idsctl.reports.summaries import VerdictsSummary
from idsctl.reports.text.formatting import clipped, counted, period, size

_LONGEST_NAME = 45
"""The length of an IPv6 address."""
_MAX_COLUMNS, _MAX_VALUES = 4, 2
"""Of metadata, in text."""


def describe_incidents(summary: VerdictsSummary, top: int) -> Iterator[str]:
    """Describe the `top` most serious incidents, and count the others."""
    for incident in summary.incidents[:top]:
        yield from _incident(incident)
    if (unlisted := sum(summary.incident_counts.values()) - top) > 0:
        counts = (f"{n:,} {clipped(name, 20)}" for name, n in summary.incident_counts.items())
        yield f"{unlisted:,} more not shown (see --top). In all: {listing(counts, 3)}."


def hosts(top: TopN[str]) -> str:
    """Name one or two hosts, or count more."""
    return _few(top, "host")


def services(incident: Incident) -> str:
    """Name an incident's one or two services, or count more."""
    protocols = " and ".join(NAMES.get(each, "other") for each in incident.protocols)
    return _few(incident.services, f"{protocols} port" if len(protocols) < 12 else "service")


def volume(incident: Incident) -> str:
    """Count an incident's flows, packets and bytes, as far as they are known."""
    flows = [counted(incident.flows, "flow")] if incident.flows else []
    packets = [counted(incident.packets, "packet")] if incident.packets else []
    return ", ".join([*flows, *packets, *map(size, filter(None, [incident.bytes]))])


def values(top: TopN[str], most: int) -> str:
    """List up to `most` values of a metadata column, and count the others."""
    shown = [clipped(value, _LONGEST_NAME) for value in top.busiest[:most]]
    unlisted = top.count - len(shown)
    return ", ".join(shown) + (f" and {unlisted:,} more" if unlisted else "")


def has_vote(incident: Incident) -> bool:
    """Whether several controllers scored any of its flows. One alone always agrees with itself."""
    return incident.votes > incident.flows


def _few(top: TopN[Any], noun: str) -> str:
    if top.count > 2:
        return counted(top.count, noun)
    return " and ".join(clipped(str(each), _LONGEST_NAME) for each in top.busiest)


def _incident(incident: Incident) -> Iterator[str]:
    what = {
        f"{incident.rank}.": clipped(incident.predicted, _LONGEST_NAME),
        "from": hosts(incident.attackers),
        "to": hosts(incident.victims),
        "on": services(incident),
    }
    headline = " ".join(f"{word} {part}" for word, part in what.items() if part)
    yield ": ".join(filter(None, [headline, volume(incident)]))

    indent = " " * len(f"{incident.rank}. ")
    when = f"{period(incident.first, incident.last)}; " if incident.first and incident.last else ""
    votes = f", {incident.attack_votes:,} of {incident.votes:,} votes" if has_vote(incident) else ""
    yield f"{indent}{when}confidence {incident.confidence:.2f}{votes}"
    if incident.explanation:
        yield f"{indent}Why: {incident.explanation}"
    columns = [
        f"{clipped(name, _LONGEST_NAME)}: {values(top, _MAX_VALUES)}"
        for name, top in incident.metadata.items()
        if top.count
    ]
    if columns:
        yield indent + "; ".join(columns[:_MAX_COLUMNS])
    if incident.filter:
        yield f"{indent}Wireshark: {incident.filter}"
