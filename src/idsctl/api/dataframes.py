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
        raise TypeError("give a path or a pandas DataFrame")
    metadata: dict[bytes, bytes] = {}
    if own := frame.attrs.get(pandas_attrs.ATTRS_KEY):
        rows, whole = vars(frame).get(_WHOLE, (None, {}))
        attrs = json.dumps({pandas_attrs.ATTRS_KEY: own}).encode()
        metadata = {pandas_attrs.PARQUET_KEY: attrs} | (whole if rows == len(frame) else {})
    try:
        has_named_index = all(name and name not in frame.columns for name in frame.index.names)
        table = pa.Table.from_pandas(frame, preserve_index=has_named_index)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{_NAME}: cannot be read: {'; '.join(map(str, error.args))}") from error
    file = tempfile.TemporaryFile()  # noqa: SIM115
    pq.write_table(table.replace_schema_metadata(metadata), file, BATCH_ROWS, compression="none")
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
    vars(frame)[_WHOLE] = len(frame), artifact.metadata
    return frame
