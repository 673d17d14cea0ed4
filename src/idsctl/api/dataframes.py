"""pandas DataFrames as inputs and results.

A frame is read through a temporary Parquet file, and so by the same code as any other input.
"""

import json
import tempfile
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from idsctl.artifacts import pandas_attrs
from idsctl.artifacts.header import Kind
from idsctl.artifacts.table_reader import find_artifact
from idsctl.errors import InputError
from idsctl.files.input import TemporaryInput
from idsctl.files.output import TemporaryOutput
from idsctl.files.parquet import BATCH_ROWS, open_parquet

_NAME = "DataFrame"
_WHOLE = "_idsctl_metadata"
"""An attribute with a result's number of rows and all its metadata, such as the count of packets
read. Unlike `attrs`, pandas does not copy it to derived frames, of which it would not be true."""


def to_input(frame: Any) -> TemporaryInput:
    """Return a file that holds the frame, with whatever idsctl has recorded about it."""
    if not isinstance(frame, pd.DataFrame):
        kind = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}"
        raise TypeError(f"give a path or a pandas DataFrame, not {kind.removeprefix('builtins.')}")
    metadata = _metadata(frame)
    has_named_index = all(name and name not in frame.columns for name in frame.index.names)
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        table = pa.Table.from_pandas(_plain(frame), preserve_index=has_named_index)
        table = table.replace_schema_metadata(metadata)
        pq.write_table(table, file, BATCH_ROWS, compression="none")
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        file.close()
        raise InputError(f"{_NAME}: cannot be read: {'; '.join(map(str, error.args))}") from error
    return TemporaryInput(file, _NAME)


def to_frame(output: TemporaryOutput) -> pd.DataFrame:
    """Return the artifact that a run has written as a frame, which other commands can take."""
    file = output.reopened()
    artifact = find_artifact(file)
    assert artifact
    with open_parquet(file) as parquet:
        table, metadata = parquet.read(), parquet.schema_arrow.metadata
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type == pa.int64() and column.null_count:  # As floats, ids would be rounded.
            frame[name] = column.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    frame.attrs = json.loads(metadata[pandas_attrs.PARQUET_KEY])
    if artifact.header.kind == Kind.FLOWS:
        own = frame.attrs[pandas_attrs.ATTRS_KEY]
        frame.attrs[pandas_attrs.ATTRS_KEY] = pandas_attrs.FlowAttrs(own)
    vars(frame)[_WHOLE] = len(frame), artifact.metadata
    return frame


def _metadata(frame: pd.DataFrame) -> dict[bytes, bytes]:
    own = frame.attrs.get(pandas_attrs.ATTRS_KEY)
    if not own and {"flow_id", "attack", "predicted", "reasons"} <= {*frame.columns}:
        raise InputError(
            f"{_NAME}: these results have lost their attrs, as in a merge or a concat; "
            "give several as a list, or copy the attrs back"
        )
    if not own:
        return {}
    is_detections = own.get("kind") == Kind.DETECTIONS and "controller" in frame.columns
    if is_detections and not frame.controller.isin([*own.get("skills", ())]).all():
        raise InputError(
            f"{_NAME}: a controller has been renamed, so its warnings would not be heeded; "
            "name it with `detect(..., controller=NAME)`"
        )
    rows, whole = vars(frame).get(_WHOLE, (None, {}))
    attrs = json.dumps({pandas_attrs.ATTRS_KEY: own}).encode()
    return {pandas_attrs.PARQUET_KEY: attrs} | (whole if rows == len(frame) else {})


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    """Give columns of objects their types, and write intervals, as from `pd.cut`, as text."""
    intervals = (
        name
        for name, kind in frame.dtypes.items()
        if isinstance(getattr(kind, "categories", None), pd.IntervalIndex)
    )
    return frame.infer_objects().astype(dict.fromkeys(intervals, "string"))
