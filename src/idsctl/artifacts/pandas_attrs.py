"""The part of an artifact's metadata that survives pandas, as `DataFrame.attrs["idsctl"]`.

pandas keeps `attrs` when a frame is filtered or saved as Parquet, and through `concat` only if all
the frames have the same. So the attrs hold what is needed to read the rows rightly, such as the
meter profile and the warnings, and leave out the provenance and the counts.
"""

import json
from dataclasses import replace
from typing import Any

import msgspec
import pyarrow as pa

from idsctl._internal.arrays import is_text
from idsctl.artifacts.header import Header
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import Scope, by_severity
from idsctl.flows.origin import PREPARED, FlowOrigin, Profile

PARQUET_KEY = b"PANDAS_ATTRS"
"""Where pandas keeps `attrs` in a Parquet file's metadata."""
ATTRS_KEY = "idsctl"


class FlowAttrs(dict[str, Any]):
    """The attrs of flows in memory, which equal any others that give the rows the same meaning.

    So `concat` keeps the profile of flows whose warnings differ, and the first frame's warnings.
    """

    def __eq__(self, other: object) -> bool:
        ignored = dict.fromkeys(["earlier_damage", "warnings", "keep"])
        return isinstance(other, dict) and self | ignored == other | ignored

    def __ne__(self, other: object) -> bool:
        return not self == other


def to_attrs(header: Header, details: object, stats: RunStats) -> dict[str, Any]:
    """Return the `attrs` of a frame that holds an artifact's rows."""
    if isinstance(details, FlowOrigin) and details.profile == Profile.STANDARD:
        details = FlowOrigin(PREPARED, details.profile, packets=details.packets, keep=details.keep)
    own = {"kind": header.kind, "format_version": header.format_version}
    doubts = {
        "earlier_damage": [*dict.fromkeys(stats.earlier_damage + stats.damage)],
        "warnings": by_severity(stats.warnings),
        "findings": stats.findings,
    }
    return {ATTRS_KEY: msgspec.to_builtins(details or {}) | msgspec.to_builtins(own | doubts)}


def from_attrs(stored: bytes) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]] | None:
    """Return the header, details and statistics that a file's `attrs` hold, if they are ours."""
    attrs = json.loads(stored)
    own = attrs.get(ATTRS_KEY) if isinstance(attrs, dict) else None
    if not isinstance(own, dict):
        return None
    stats = {key: own.get(key, []) for key in ("earlier_damage", "warnings", "findings")}
    return own | {"provenance": {"inputs": []}}, own, stats


def without_periods(stats: RunStats) -> RunStats:
    """Let each warning hold for all times, since pandas may have changed the rows' times."""
    warnings = [replace(it, scope=it.scope and Scope(it.scope.voters)) for it in stats.warnings]
    return replace(stats, warnings=warnings)


def restored_schema(schema: pa.Schema) -> pa.Schema:
    """Return a schema without the index that pandas saves, and in the types that idsctl writes."""
    columns = (field for field in schema if not field.name.startswith("__index_level_"))
    return pa.schema([(field.name, _restored_type(field.type)) for field in columns])


def _restored_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _restored_type(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    return pa.string() if is_text(kind) else kind
