"""Labelling flows by rules that say who attacked whom, and when."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from idsctl.arrays import Array, Sums, is_number
from idsctl.errors import InputError, listing
from idsctl.flows import addresses
from idsctl.flows.labels import BENIGN
from idsctl.flows.origin import Profile
from idsctl.flows.protocols import TCP, UDP
from idsctl.inputs.rule_file import Rule, read_rules

_MATCHED = "rules"


class Rules:
    """The first rule that matches a flow names its class. A flow that none matches is benign."""

    def __init__(self, path: Path, benign: list[str], profile: Profile | None) -> None:
        self._path = path
        self._rules = read_rules(path, benign)
        if profile == Profile.CIC_LEGACY:
            self._rules = list(map(_as_legacy, self._rules))
        self._labels = np.array([*(rule.label for rule in self._rules), BENIGN])

    def check_columns(self, schema: pa.Schema, name: str) -> None:
        needs = {"start": "start", "end": "start", "attacker": "src_ip", "victim": "dst_ip"}
        needs |= {"port": "dst_port", "protocol": "protocol"}
        for condition, column in needs.items():
            is_used = any(getattr(rule, condition) is not None for rule in self._rules)
            if is_used and not _is_usable(schema, column):
                raise InputError(
                    f"{name}: the rules in {self._path} give the {condition}, "
                    f"but these flows have no {column} in the form that a capture gives it"
                )

    def label(self, flows: pa.RecordBatch, sums: Sums) -> pa.Array:
        facts, has_matched = _Facts(flows), sums[_MATCHED] + np.zeros(len(self._rules), int)
        chosen = np.full(len(flows), len(self._rules))
        for index, rule in enumerate(self._rules):
            matches = facts.match(rule)
            chosen[matches] = np.minimum(chosen[matches], index)
            if not has_matched[index]:
                has_matched[index] = (self._labels[chosen[matches]] == rule.label).any()
        sums[_MATCHED] = has_matched
        return pa.array(self._labels.tolist()).take(chosen)

    def check_all_matched(self, sums: Sums) -> None:
        unmatched = np.flatnonzero(np.resize(sums[_MATCHED], len(self._rules)) == 0)
        if lines := listing(str(self._rules[index].line) for index in unmatched):
            raise InputError(
                f"{self._path}, line {lines}: the rule matches no flow, or only those of a rule "
                "above, so its attack would go unlabelled; check its addresses and time zone"
            )


def _as_legacy(rule: Rule) -> Rule:
    """That profile numbers every protocol but TCP and UDP as 0."""
    is_known = rule.protocol in (None, TCP, UDP)
    return rule if is_known else replace(rule, protocol=0, port=None)


def _is_usable(schema: pa.Schema, column: str) -> bool:
    if column not in schema.names:
        return False
    kind = schema.field(column).type
    if column == "start":
        return bool(pa.types.is_timestamp(kind) and kind.tz)
    return column.endswith("_ip") or is_number(kind)


class _Facts:
    """A batch's columns in the form that rules compare. One that the flows lack matches nothing."""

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

    def match(self, rule: Rule) -> Array:
        def between(attacker: Array, victim: Array) -> Array:
            found = np.ones(len(attacker), bool)
            for side, network in ((attacker, rule.attacker), (victim, rule.victim)):
                if network is not None:
                    found &= network.hold(side)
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
