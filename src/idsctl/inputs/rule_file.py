"""The CSV file in which an operator says who attacked whom, and when."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from idsctl.errors import InputError, listing
from idsctl.flows.addresses import Blocks
from idsctl.flows.columns import name_key
from idsctl.flows.labels import class_name
from idsctl.flows.protocols import NUMBERS
from idsctl.flows.timing import A_MOMENT, moment

_REMARKS = ("comment", "note", "remark", "description")
_ANYTHING = ("", "*", "any")


@dataclass(frozen=True)
class Rule:
    """A condition that is None holds for every flow."""

    line: int
    label: str
    start: float | None = None
    end: float | None = None
    attacker: Blocks | None = None
    victim: Blocks | None = None
    port: int | None = None
    protocol: int | None = None


def _network(text: str) -> Blocks:
    return Blocks([ip_network(text, strict=False)])


def _number(text: str) -> int:
    return int(text.removesuffix(".0"))


def _protocol(text: str) -> int:
    return NUMBERS.get(text.lower()) or _number(text)


_CONDITIONS: dict[str, tuple[Callable[[str], Any], str]] = {
    "start": (moment, A_MOMENT),
    "end": (moment, A_MOMENT),
    "attacker": (_network, "an address or a CIDR block"),
    "victim": (_network, "an address or a CIDR block"),
    "port": (_number, "a port number"),
    "protocol": (_protocol, "a protocol's number, or a name such as tcp, udp or icmp"),
}


def read_rules(path: Path, benign: list[str]) -> list[Rule]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV in UTF-8") from error
    header_line = next((each for each in lines if re.search("(?i)class|label", each)), "")
    delimiter = max(",;\t", key=lambda mark: (header_line.count(mark), "".join(lines).count(mark)))
    rows = [
        (line, [cell.strip() for cell in cells])
        for line, cells in enumerate(csv.reader(lines, delimiter=delimiter), start=1)
        if "".join(cells).strip()
    ]
    headers = (n for n, (_, cells) in enumerate(rows) if "class" in map(_column_name, cells))
    rows = rows[next(headers, 0) :]  # Past any title.
    if len(rows) < 2:
        raise InputError(f"{path}: holds no rules; it needs a header and a line for each attack")

    (line, header), *body = rows
    names = list(map(_column_name, header))
    named = [name for name in names if name]
    if (
        "class" not in names
        or not {*named} <= {"class", *_CONDITIONS}
        or len({*named}) < len(named)
    ):
        raise InputError(
            f"{path}, line {line}: the header must name class and any of {listing(_CONDITIONS)}, "
            f"once each, but it has {listing(header)}"
        )
    return [_rule(f"{path}, line {line}", line, names, cells, benign) for line, cells in body]


def _column_name(cell: str) -> str:
    """Only remarks are ignored: a misspelt condition would widen every rule."""
    key = name_key(cell)
    return "" if key.removesuffix("s") in _REMARKS else "class" if key == "label" else key


def _rule(place: str, line: int, names: list[str], cells: list[str], benign: list[str]) -> Rule:
    if len(cells) != len(names):
        raise InputError(f"{place}: {len(cells)} fields, but the header has {len(names)}")
    given = dict(zip(names, cells, strict=True))
    label = class_name(given["class"], benign)
    if label is None:
        raise InputError(f"{place}: the rule has no class")
    conditions = {}
    for name, (parse, expected) in _CONDITIONS.items():
        if (text := given.get(name, "")).lower() not in _ANYTHING:
            try:
                conditions[name] = parse(text)
            except ValueError as error:
                raise InputError(f"{place}: {name} is '{text}', not {expected}") from error
    return Rule(line, label, **conditions)
