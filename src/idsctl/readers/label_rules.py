"""Label rules: the CSV file in which an operator says who attacked whom, and when."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, is_number
from idsctl.errors import InputError, listing
from idsctl.flows import addresses
from idsctl.flows.addresses import CidrSet
from idsctl.flows.columns import name_key
from idsctl.flows.labels import BENIGN, class_name
from idsctl.flows.origin import Profile
from idsctl.flows.protocols import NUMBERS, TCP, UDP
from idsctl.flows.time import TIME_FORMAT_HINT, parse_time

_COMMENT_COLUMNS = ("comment", "note", "remark", "description")
_WILDCARDS = ("", "*", "any")


@dataclass(frozen=True)
class LabelRule:
    """One line of the file: a class, and its conditions. One that is None holds for every flow."""

    line: int
    label: str
    start: float | None = None
    end: float | None = None
    attacker: CidrSet | None = None
    victim: CidrSet | None = None
    port: int | None = None
    protocol: int | None = None


def _cidr_block(text: str) -> CidrSet:
    return CidrSet([ip_network(text, strict=False)])


def _number(text: str) -> int:
    return int(text.removesuffix(".0"))


def _protocol(text: str) -> int:
    return NUMBERS.get(text.lower()) or _number(text)


_CONDITIONS: dict[str, tuple[Callable[[str], Any], str]] = {
    "start": (parse_time, TIME_FORMAT_HINT),
    "end": (parse_time, TIME_FORMAT_HINT),
    "attacker": (_cidr_block, "an address or a CIDR block"),
    "victim": (_cidr_block, "an address or a CIDR block"),
    "port": (_number, "a port number"),
    "protocol": (_protocol, "a protocol's number, or a name such as tcp, udp or icmp"),
}


def read_label_rules(path: Path, benign: list[str]) -> list[LabelRule]:
    """Parse a file of label rules. `benign` adds to the spellings of normal traffic."""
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
    return [
        _parse_label_rule(f"{path}, line {line}", line, names, cells, benign)
        for line, cells in body
    ]


def _column_name(cell: str) -> str:
    """Only comments are ignored: a misspelt condition would widen every label rule."""
    key = name_key(cell)
    return "" if key.removesuffix("s") in _COMMENT_COLUMNS else "class" if key == "label" else key


def _parse_label_rule(
    place: str, line: int, names: list[str], cells: list[str], benign: list[str]
) -> LabelRule:
    if len(cells) != len(names):
        raise InputError(f"{place}: {len(cells)} fields, but the header has {len(names)}")
    given = dict(zip(names, cells, strict=True))
    label = class_name(given["class"], benign)
    if label is None:
        raise InputError(f"{place}: the rule has no class")
    conditions = {}
    for name, (parse, expected) in _CONDITIONS.items():
        if (text := given.get(name, "")).lower() not in _WILDCARDS:
            try:
                conditions[name] = parse(text)
            except ValueError as error:
                raise InputError(f"{place}: {name} is '{text}', not {expected}") from error
    return LabelRule(line, label, **conditions)


class LabelRules:
    """Labels flows by the first label rule that matches. A flow that none matches is benign."""

    def __init__(self, path: Path, benign: list[str], profile: Profile | None) -> None:
        self._path = path
        self._rules = read_label_rules(path, benign)
        if profile == Profile.CIC_LEGACY:
            self._rules = list(map(_as_legacy, self._rules))
        self._labels = np.array([*(rule.label for rule in self._rules), BENIGN])

    def check_columns(self, schema: pa.Schema, name: str) -> None:
        """Raise InputError if the flows lack a column that a condition needs."""
        needs = {"start": "start", "end": "start", "attacker": "src_ip", "victim": "dst_ip"}
        needs |= {"port": "dst_port", "protocol": "protocol"}
        for condition, column in needs.items():
            is_used = any(getattr(rule, condition) is not None for rule in self._rules)
            if is_used and not _is_usable(schema, column):
                raise InputError(
                    f"{name}: the rules in {self._path} give the {condition}, "
                    f"but these flows have no {column} in the form that a capture gives it"
                )

    def label(self, flows: pa.RecordBatch, matched: set[int]) -> pa.Array:
        """Return the flows' labels, and add the lines of the label rules used to `matched`."""
        columns = _FlowColumns(flows)
        chosen = np.full(len(flows), len(self._rules))
        for index, rule in enumerate(self._rules):
            matches = columns.match(rule)
            chosen[matches] = np.minimum(chosen[matches], index)
            if rule.line not in matched and (self._labels[chosen[matches]] == rule.label).any():
                matched.add(rule.line)
        return pa.array(self._labels.tolist()).take(chosen)

    def check_all_matched(self, matched: set[int]) -> None:
        """Raise InputError unless every label rule's line is in `matched`."""
        if lines := listing(str(rule.line) for rule in self._rules if rule.line not in matched):
            raise InputError(
                f"{self._path}, line {lines}: the rule matches no flow, or only those of a rule "
                "above, so its attack would go unlabelled; check its addresses and time zone"
            )


def _as_legacy(rule: LabelRule) -> LabelRule:
    """Adapt a label rule to `cic-legacy`, which numbers every protocol but TCP and UDP as 0."""
    is_known = rule.protocol in (None, TCP, UDP)
    return rule if is_known else replace(rule, protocol=0, port=None)


def _is_usable(schema: pa.Schema, column: str) -> bool:
    if column not in schema.names:
        return False
    kind = schema.field(column).type
    if column == "start":
        return bool(pa.types.is_timestamp(kind) and kind.tz)
    return column.endswith("_ip") or is_number(kind)


class _FlowColumns:
    """A batch's columns as label rules compare them. One that the flows lack matches nothing."""

    def __init__(self, flows: pa.RecordBatch) -> None:
        def column(name: str) -> pa.Array:
            usable = _is_usable(flows.schema, name)
            return flows[name] if usable else pa.nulls(len(flows), pa.int64())

        self._src, self._dst = (addresses.to_bytes(column(name)) for name in ("src_ip", "dst_ip"))
        self._src_port, self._dst_port, self._protocol = (
            column(name).to_numpy(zero_copy_only=False)
            for name in ("src_port", "dst_port", "protocol")
        )
        start = column("start").cast(pa.timestamp("us", "UTC"), safe=False).cast(pa.int64())
        self._start = start.to_numpy(zero_copy_only=False) / 1e6

    def match(self, rule: LabelRule) -> Array:
        def between(attacker: Array, victim: Array) -> Array:
            found = np.ones(len(attacker), bool)
            for side, block in ((attacker, rule.attacker), (victim, rule.victim)):
                if block is not None:
                    found &= block.contains(side)
            return found

        matches = between(self._src, self._dst) | between(self._dst, self._src)
        if rule.start is not None:
            matches &= self._start >= rule.start
        if rule.end is not None:
            matches &= self._start <= rule.end
        if rule.port is not None:
            matches &= (self._dst_port == rule.port) | (self._src_port == rule.port)
        if rule.protocol is not None:
            matches &= self._protocol == rule.protocol
        return matches
