"""Tables as CSV, in which no text from an input can drive a spreadsheet or a terminal."""

from collections.abc import Iterable, Iterator

import polars as pl
import pyarrow as pa
from polars import selectors

from idsctl.files.sanitize import sanitize

_FORMULA = r"(^|;)([\s\"]*[=+@-])"
"""Where the separator is expected to be a semicolon, a cell begins after each one."""


def csv_of_batches(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[str]:
    """Yield the header, and then each batch as soon as it arrives."""
    yield csv_of(pl.DataFrame(schema.empty_table()))
    yield from (csv_of(pl.DataFrame(batch), with_header=False) for batch in batches)


def csv_of(frame: pl.DataFrame, with_header: bool = True) -> str:
    """Return a frame as CSV. A list's items are separated by spaces, and structs are JSON."""
    items = selectors.list(selectors.struct()).list.eval(pl.element().struct.json_encode())
    lists = selectors.list().cast(pl.List(pl.String)).list.join(" ")
    safe = frame.with_columns(items).with_columns(lists).with_columns(_as_text(selectors.string()))
    safe.columns = pl.select(_as_text(pl.lit(pl.Series(frame.columns)))).to_series().to_list()
    return safe.write_csv(include_header=with_header, datetime_format="%F %T%.f")


def _as_text(cells: pl.Expr) -> pl.Expr:
    """An apostrophe keeps a spreadsheet from running a cell."""
    return sanitize(cells).str.replace_all(_FORMULA, "${1}'${2}")
