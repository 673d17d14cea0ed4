"""The part of an artifact's metadata that survives pandas, as `DataFrame.attrs["idsctl"]`.

pandas keeps `attrs` when a frame is filtered or saved as Parquet, and through `concat` only if all
the frames have the same. So the attrs hold what is needed to read the rows rightly, such as the
meter profile, and leave out names of files and counts.
"""

import json
from typing import Any

import msgspec
import pyarrow as pa

from idsctl._internal.arrays import is_text
from idsctl.artifacts.header import Header, Kind
from idsctl.diagnostics.stats import RunStats
from idsctl.flows.origin import PREPARED, FlowOrigin, Profile

PARQUET_KEY = b"PANDAS_ATTRS"
"""Where pandas keeps `attrs` in a Parquet file's metadata."""
ATTRS_KEY = "idsctl"


def to_attrs(header: Header, details: object, stats: RunStats) -> dict[str, Any]:
    """Return the `attrs` of a frame that holds an artifact's rows."""
    if isinstance(details, FlowOrigin) and details.profile == Profile.STANDARD:
        details = FlowOrigin(PREPARED, details.profile, packets=details.packets, keep=details.keep)
    own = {"kind": header.kind, "format_version": header.format_version}
    if header.kind in (Kind.DETECTIONS, Kind.VERDICTS):  # Reports and rules must know of these.
        own |= {"warnings": stats.all_warnings(), "findings": stats.findings}
    return {ATTRS_KEY: msgspec.to_builtins(details or {}) | msgspec.to_builtins(own)}


def from_attrs(stored: bytes) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]] | None:
    """Return the header, details and statistics that a file's `attrs` hold, if they are ours."""
    attrs = json.loads(stored)
    own = attrs.get(ATTRS_KEY) if isinstance(attrs, dict) else None
    if not isinstance(own, dict):
        return None
    stats = {key: own.get(key, []) for key in ("warnings", "findings")}
    return own | {"provenance": {"inputs": []}}, own, stats


def restored_schema(schema: pa.Schema) -> pa.Schema:
    """Return a schema without the index that pandas saves, and in the types that idsctl writes."""
    columns = (field for field in schema if not field.name.startswith("__index_level_"))
    return pa.schema([(field.name, _restored_type(field.type)) for field in columns])


def _restored_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _restored_type(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    return pa.string() if is_text(kind) or pa.types.is_large_string(kind) else kind
