"""A model's reasons in plain words.

Detections store `service_flows_15m 14259 (usual 2)`, and a report reads "14,259 connections to
this service in 15 minutes; 2 is usual".
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from idsctl.flows.columns import CONTEXT, TCP_FLAGS, WINDOWS
from idsctl.flows.origin import Profile
from idsctl.flows.protocols import ICMPV6, NAMES

_MISSING = "missing"
"""How stored reasons spell a missing value."""
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,19})(\.\d+)?(e[+-]?\d{1,2})?", re.ASCII)
_CONTEXT_NAMES = {column.name for column in CONTEXT}
_WINDOW = re.compile(rf"^(\w+)_(?:{'|'.join(WINDOWS)}) (\S+) .*")


def explain(reasons: str, profile: Profile | None) -> str:
    """Translate stored reasons into sentences. Text of any other form is returned as it is.

    Flows without a profile may come from the user's own table, whose `duration` could be in any
    unit. Of those flows only the host context, which idsctl computes, is given its meaning.
    """
    parts = reasons.removesuffix(")").split("); ")
    if not (reasons.endswith(")") and all(" (usual " in part for part in parts)):
        return reasons
    # The same value over two windows is one fact, so only the first is told.
    facts = {_WINDOW.sub(r"\1 \2", part): part for part in reversed(parts)}
    different = (part for part in parts if part in facts.values())
    return ". ".join(_sentence(part, profile is not None) for part in different)


@lru_cache(maxsize=4096)
def _sentence(reason: str, has_profile: bool) -> str:
    subject, _, usual = reason.rpartition(" (usual ")
    name, _, value = subject.rpartition(" ")
    are_numbers = all(it == _MISSING or _NUMBER.fullmatch(it) for it in (value, usual))
    if are_numbers and name in PHRASES and (has_profile or name in _CONTEXT_NAMES):
        return PHRASES[name].sentence(value, usual)
    if are_numbers:
        value, usual = (it if it == _MISSING else _number(float(it)) for it in (value, usual))
    # Both a name and a text value may have spaces, and then nothing shows where the name ends.
    is_divided = name and (are_numbers or " " not in name)
    return f"{f'{name} is {value}' if is_divided else subject}; {_usually(usual)}"


def _usually(usual: str) -> str:
    return "it is usually missing" if usual == _MISSING else f"{usual} is usual"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:g}"


def _seconds(value: float) -> str:
    return f"{_number(value * 1000)} ms" if 0 < abs(value) < 1 else f"{_number(value)} s"


def _service_gap(value: float) -> str:
    """The gap is capped at the longest window."""
    longest = max(WINDOWS.values())
    return f"at least {_minutes(longest)}" if value >= longest else _seconds(value)


def _minutes(seconds: int) -> str:
    return "1 minute" if seconds == 60 else f"{seconds // 60} minutes"


def _percent(share: float) -> str:
    return f"{_number(100 * share)}%"


def _port(value: float) -> str:
    return f"{value:.0f}"


def _protocol(value: float) -> str:
    number = int(value)
    if number == 0:  # The legacy profile writes 0 for any protocol but TCP and UDP.
        return "0"
    return "ICMPv6" if number == ICMPV6 else NAMES.get(number, str(number)).upper()


def _flags(value: float) -> str:
    names = [flag.upper() for bit, flag in enumerate(TCP_FLAGS) if int(value) >> bit & 1]
    return "+".join(names) or "none"


@dataclass(frozen=True)
class Phrase:
    """How one feature's value reads."""

    template: str
    """`{}` stands for the value, and `(s)` for the ending of a plural."""
    format: Callable[[float], str] = _number
    unknown: str = "an unknown number of"
    """What stands for a missing value."""

    def sentence(self, value: str, usual: str) -> str:
        """Set a flow's value beside the usual one. Both are given as they are stored."""
        shown = self.unknown if value == _MISSING else self.format(float(value))
        text = self.template.format(shown).replace("(s)", "" if shown == "1" else "s")
        usual = usual if usual == _MISSING else self.format(float(usual))
        return f"{text[0].upper()}{text[1:]}; {_usually(usual)}"


def _time(template: str) -> Phrase:
    return Phrase(template, _seconds, "an unknown time")


def _share(template: str) -> Phrase:
    return Phrase(template, _percent, "an unknown share")


def _statistics(name: str, subject: str, is_time: bool) -> Iterator[tuple[str, Phrase]]:
    least, most = ("shortest", "longest") if is_time else ("smallest", "largest")
    templates = {
        "min": f"{{}} as the {least} {subject}",
        "max": f"{{}} as the {most} {subject}",
        "mean": f"{{}} as the mean {subject}",
        "std": f"{{}} as the standard deviation of the {subject}",
    }
    for statistic, template in templates.items():
        phrase = _time(template) if is_time else Phrase(template.replace("{}", "{} byte(s)"))
        yield f"{name}_{statistic}", phrase


def _one_way(side: str, sender: str) -> dict[str, Phrase]:
    phrases = {
        "packets": Phrase(f"{{}} packet(s) from {sender}"),
        "bytes": Phrase(f"{{}} byte(s) from {sender}"),
        "payload_bytes": Phrase(f"{{}} byte(s) of payload from {sender}"),
        "header_bytes": Phrase(f"{{}} byte(s) of transport headers from {sender}"),
        "data_packets": Phrase(f"{{}} packet(s) with a payload from {sender}"),
        "header_min": Phrase(f"{{}} byte(s) in the shortest transport header from {sender}"),
        "duration": _time(f"{{}} between the first and last packets from {sender}"),
        "packet_rate": Phrase(f"{{}} packet(s) a second from {sender}"),
        "control_flags": Phrase(f"TCP control flags from {sender}: {{}}", _flags, "unknown"),
        "flags": Phrase(f"TCP flags from {sender}: {{}}", _flags, "unknown"),
        "first_window": Phrase(f"{{}} byte(s) of TCP window in the first packet from {sender}"),
        **{flag: Phrase(f"{{}} {flag.upper()} packet(s) from {sender}") for flag in TCP_FLAGS},
        **dict(_statistics("payload", f"payload from {sender}", is_time=False)),
        **dict(_statistics("gap", f"gap between packets from {sender}", is_time=True)),
    }
    return {f"{side}_{name}": phrase for name, phrase in phrases.items()}


def _window(suffix: str, seconds: int) -> dict[str, Phrase]:
    span = f"in {_minutes(seconds)}"
    phrases = {
        "src_flows": Phrase(f"{{}} connection(s) from this source {span}"),
        "src_hosts": Phrase(f"{{}} host(s) contacted by this source {span}"),
        "src_ports": Phrase(f"{{}} port(s) contacted by this source {span}"),
        "src_unanswered": _share(f"{{}} of this source's connections unanswered {span}"),
        "dst_flows": Phrase(f"{{}} connection(s) to this destination {span}"),
        "dst_hosts": Phrase(f"{{}} host(s) contacting this destination {span}"),
        "service_flows": Phrase(f"{{}} connection(s) to this service {span}"),
        "service_unanswered": _share(f"{{}} of connections to this service unanswered {span}"),
        "service_regularity": Phrase(
            f"{{}} regularity in the timing of connections to this service {span}",
            _percent,
            "unknown",
        ),
    }
    return {f"{name}_{suffix}": phrase for name, phrase in phrases.items()}


PHRASES = {
    "dst_port": Phrase("destination port {}", _port, "unknown"),
    "protocol": Phrase("protocol {}", _protocol, "unknown"),
    "duration": _time("{} from the first packet to the last"),
    "total_packets": Phrase("{} packet(s) in all"),
    "total_bytes": Phrase("{} byte(s) in all"),
    "total_payload_bytes": Phrase("{} byte(s) of payload in all"),
    **{
        f"total_{it}": Phrase(f"{{}} {it.upper()} packet(s) in all") for it in ("fin", "syn", "ack")
    },
    "packet_rate": Phrase("{} packet(s) a second"),
    "byte_rate": Phrase("{} byte(s) a second"),
    "payload_rate": Phrase("{} byte(s) of payload a second"),
    "first_flags": Phrase("TCP flags of the first packet: {}", _flags, "unknown"),
    "bwd_last_window": Phrase("{} byte(s) of TCP window in the last packet from the destination"),
    "service_gap": Phrase(
        "{} since the last connection to this service", _service_gap, "an unknown time"
    ),
    **_one_way("fwd", "the source"),
    **_one_way("bwd", "the destination"),
    **dict(_statistics("payload", "payload", is_time=False)),
    **dict(_statistics("gap", "gap between packets", is_time=True)),
    **dict(_statistics("idle", "pause", is_time=True)),
    **dict(_statistics("active", "burst between pauses", is_time=True)),
    **{name: it for window in WINDOWS.items() for name, it in _window(*window).items()},
}
"""By the name of the column. Every feature in `flows.columns` has one."""
