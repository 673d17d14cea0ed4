"""The Wireshark display filter that finds an incident's packets.

It is built from parsed addresses and numbers alone. Whatever has too many values is left out of
it, so it may show other packets too.
"""

import math
from collections.abc import Iterable, Iterator
from ipaddress import ip_address

from idsctl.flows.protocols import ICMP, ICMPV6, NAMES, WITH_PORTS
from idsctl.incidents.incident import Incident, TopN

_FIELDS = {4: "ip.addr", 6: "ipv6.addr"}
_BY_NAME = (*WITH_PORTS, ICMP, ICMPV6)


def display_filter(incident: Incident) -> str | None:
    """Return the incident's filter, or None if it would name no host."""
    hosts = [*_hosts(incident.attackers), *_hosts(incident.victims)]
    return " && ".join([*hosts, *_services(incident), *_times(incident)]) if hosts else None


def _hosts(hosts: TopN[str]) -> Iterator[str]:
    try:
        addresses = [ip_address(ip_address(each).packed) for each in hosts.busiest]
    except ValueError:
        return
    if addresses and hosts.are_all_listed:
        yield _any_of((_FIELDS[each.version], each) for each in addresses)


def _services(incident: Incident) -> Iterator[str]:
    services, protocols = incident.services, incident.protocols
    have_ports = all(it.protocol in WITH_PORTS and it.port for it in services.busiest)
    if protocols and have_ports and services.are_all_listed:
        yield _any_of((f"{NAMES[it.protocol]}.port", it.port) for it in services.busiest)
    elif protocols and {*protocols} <= {*_BY_NAME}:
        yield _either([NAMES[each] for each in protocols])


def _times(incident: Incident) -> Iterator[str]:
    """With a second's margin, since logs round their times."""
    if incident.first and incident.last:
        yield f"frame.time_epoch >= {math.floor(incident.first.timestamp()) - 1}"
        yield f"frame.time_epoch <= {math.ceil(incident.last.timestamp()) + 1}"


def _any_of(cases: Iterable[tuple[str, object]]) -> str:
    values: dict[str, list[str]] = {}
    for field, value in cases:
        values.setdefault(field, []).append(str(value))
    return _either(
        [
            f"{field} in {{{', '.join(own)}}}" if len(own) > 1 else f"{field} == {own[0]}"
            for field, own in values.items()
        ]
    )


def _either(tests: list[str]) -> str:
    return tests[0] if len(tests) == 1 else f"({' || '.join(tests)})"
