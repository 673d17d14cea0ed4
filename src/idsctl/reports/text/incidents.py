"""Incidents in words."""

from collections.abc import Iterator
from typing import Any

from idsctl.errors import listing
from idsctl.flows.protocols import NAMES
from idsctl.incidents.incident import Incident, TopN
from idsctl.reports.summaries import VerdictsSummary
from idsctl.reports.text.formatting import clipped, counted, period, size

_LONGEST_NAME = 45
"""That of an IPv6 address."""


def describe_incidents(summary: VerdictsSummary, top: int) -> Iterator[str]:
    for incident in summary.incidents[:top]:
        yield from _incident(incident)
    if (rest := sum(summary.incident_counts.values()) - top) > 0:
        counts = (f"{n:,} {clipped(name, 20)}" for name, n in summary.incident_counts.items())
        yield f"--top lists {rest:,} more. In all: {listing(counts, 3)}."


def hosts(several: TopN[str]) -> str:
    return _few(several, "host")


def services(incident: Incident) -> str:
    protocols = " and ".join(NAMES.get(each, "other") for each in incident.protocols)
    return _few(incident.services, f"{protocols} port" if len(protocols) < 12 else "service")


def volume(incident: Incident) -> str:
    packets = [counted(incident.packets, "packet")] if incident.packets else []
    return ", ".join(
        [counted(incident.flows, "flow"), *packets, *map(size, filter(None, [incident.bytes]))]
    )


def _few(several: TopN[Any], noun: str) -> str:
    if several.count > 2:
        return counted(several.count, noun)
    return " and ".join(clipped(str(each), _LONGEST_NAME) for each in several.busiest)


def _incident(incident: Incident) -> Iterator[str]:
    what = {
        f"{incident.rank}.": clipped(incident.predicted, _LONGEST_NAME),
        "from": hosts(incident.attackers),
        "to": hosts(incident.victims),
        "on": services(incident),
    }
    headline = " ".join(f"{word} {part}" for word, part in what.items() if part)
    yield f"{headline}: {volume(incident)}"

    indent = " " * len(f"{incident.rank}. ")
    when = f"{period(incident.first, incident.last)}; " if incident.first and incident.last else ""
    votes = f"{incident.attack_votes:,} of {counted(incident.votes, 'vote')}"
    yield f"{indent}{when}confidence {incident.confidence:.2f}, {votes}"
    if incident.reasons:
        yield f"{indent}Why: {incident.reasons}"
    if incident.filter:
        yield f"{indent}Wireshark: {incident.filter}"
