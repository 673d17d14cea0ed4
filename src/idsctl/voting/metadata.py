"""Carrying metadata columns through a vote on several files, whose columns may differ."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, group_argmax, to_mask
from idsctl.artifacts.detections import DETECTION_COLUMNS, as_text, metadata_fields

_OPPOSITES = {"src_": "dst_", "dst_": "src_", "fwd_": "bwd_", "bwd_": "fwd_"}


def opposite_column(name: str, schema: pa.Schema) -> str | None:
    """Return the column that says the same of a flow's other side, as `dst_ip` for `src_ip`."""
    if name[:4] not in _OPPOSITES or (other := _OPPOSITES[name[:4]] + name[4:]) not in schema.names:
        return None
    return other


def unified_schema(schemas: list[pa.Schema]) -> pa.Schema:
    """Return the columns that hold any of these detections. Raises ArrowException on a conflict.

    A metadata column that has different types in different files becomes text.
    """
    types: dict[str, pa.DataType] = {}
    for column in (column for schema in schemas for column in metadata_fields(schema)):
        own = _plain(column.type)
        types[column.name] = own if types.get(column.name, own) == own else pa.string()
    others = [pa.schema(it for it in schema if it.name not in types) for schema in schemas]
    unified = pa.unify_schemas(others, promote_options="permissive")
    columns, first = [*unified], min(map(unified.get_field_index, DETECTION_COLUMNS.names))
    return pa.schema([*columns[:first], *types.items(), *columns[first:]])


def conformed(detections: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Give detections the columns of a `unified_schema`, with nulls in those that they lack."""
    if detections.schema == schema:
        return detections

    def column(field: pa.Field) -> pa.Array:
        if field.name not in detections.column_names:
            return pa.nulls(len(detections), field.type)
        values = detections[field.name]
        return as_text(values) if field.type == pa.string() else values.cast(field.type)

    return pa.record_batch([*map(column, schema)], schema)


def merge_metadata(
    metadata: pa.RecordBatch, rows: Array, flows: Array, is_reversed: Array
) -> Iterator[tuple[pa.Field, pa.Array]]:
    """Yield each column with one value for each flow: the first that any of its rows has.

    `flows` numbers the flow of each of the `rows`, from 0. A row that `is_reversed` has the flow's
    sides the other way round, so its `src_name` is the flow's `dst_name`.
    """
    schema = metadata.schema
    for field, values in zip(schema, metadata.columns, strict=True):
        candidates, opposite = rows, opposite_column(field.name, schema)
        if opposite and schema.field(opposite).type == field.type:
            candidates = rows + len(values) * is_reversed
            values = pa.concat_arrays([values, metadata[opposite]])
        is_known = to_mask(values.is_valid())[candidates]
        yield field, values.take(candidates[group_argmax(flows, is_known.astype(np.int8))])


def _plain(kind: pa.DataType) -> pa.DataType:
    """A join can spill no dictionary, and take no rows from a view."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if kind == pa.string_view() else kind
