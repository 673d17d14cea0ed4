"""CSV and its relatives: finding the separator and the header, and splitting rows into text."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from idsctl.artifacts.files import InputFile
from idsctl.artifacts.totals import Totals
from idsctl.errors import InputError
from idsctl.inputs.tables.dialect import is_numeral
from idsctl.inputs.tables.dialects import DIALECTS
from idsctl.inputs.tables.values import uses_decimal_commas

LONGEST_LINE = 1 << 21
_HEAD_BYTES = 1 << 17
_HEAD_ROWS = 40
_SEPARATORS = ",;\t|"
_RAGGED = "wrong number of fields"


class DelimitedCells:
    def __init__(self, file: InputFile) -> None:
        self._file = file
        file.on_disk()
        head = _head(file)
        self._separator = max(_SEPARATORS, key=lambda separator: _shape(_rows(head, separator)))

        rows = _rows(head, self._separator)
        _, width = _shape(rows)
        if not width:
            raise InputError(
                f"{file.name}: neither a capture, Parquet, nor a table with two or more columns "
                "separated by commas, semicolons or tabs"
            )
        # A title is shorter than the table, or padded to its width with empty cells.
        full = (n for n, row in enumerate(rows) if len(row) == width < 2 * sum(map(bool, row)) + 1)
        self._above = next(full, 0)
        self._titles = sum(any(row) for row in rows[: self._above])
        self.names, has_header = self._column_names(rows[self._above])
        self._skipped_lines = self._above + has_header
        self._ragged: list[int] = []
        self.decimal_comma = self._finds_decimal_commas(rows)

    def batches(self, totals: Totals) -> Iterator[pa.RecordBatch]:
        ragged = self._ragged = []

        def skip(row: Any) -> str:
            ragged.append(row.number)
            # An unclosed quote makes one row of many lines.
            lost = len(row.text.splitlines()) if row.text.strip() else 0
            totals.rows += max(1, lost)
            if lost and _RAGGED not in totals.skipped:
                totals.damage.append(
                    f"{self._file.name}, line {row.number:,}: {row.actual_columns} fields where "
                    f"{row.expected_columns} belong; such rows were skipped"
                )
            totals.skip(*((_RAGGED, lost) if lost else ("blank row", 1)))
            return "skip"

        totals.rows += self._titles
        totals.skip("line above the table", self._titles)
        try:
            yield from self._reader(skip)
        except (pa.ArrowInvalid, OSError) as error:
            if "UTF8" in str(error):
                raise _not_text(self._file) from error
            too_long = f"a line or a quoted value is longer than {LONGEST_LINE:,} bytes"
            cause = too_long if "straddl" in str(error) else error
            totals.damage.append(f"{self._file.name}: {cause}; the rest was not read")

    def place(self, row: int) -> str:
        line = self._skipped_lines + row + 1
        for skipped in self._ragged:
            line += skipped <= line
        return f"line {line:,}"

    def _reader(self, skip: Callable[[Any], str]) -> Any:
        """Every cell is read as text, so that a bad one costs its row and not the file."""
        columns = [str(index) for index in range(len(self.names))]
        return pyarrow.csv.open_csv(
            self._file.open(),  # Left to the reader to close, since it reads ahead in a thread.
            pyarrow.csv.ReadOptions(
                column_names=columns,
                skip_rows=self._skipped_lines,
                block_size=LONGEST_LINE,
                use_threads=False,  # With threads, Arrow cannot tell line numbers.
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(columns, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _finds_decimal_commas(self, rows: list[list[str]]) -> bool:
        """Semicolons suggest them but prove nothing, so such a file is read until it shows."""
        shown = uses_decimal_commas([cell for row in rows for cell in row])
        if shown is not None or self._separator != ";":
            return bool(shown)
        for batch in self.batches(Totals()):
            cells = pc.unique(pa.chunked_array(batch.columns))
            marked = cells.filter(pc.match_substring_regex(cells, r"\d[.,]\d"))
            if (shown := uses_decimal_commas(marked.to_pylist())) is not None:
                return shown
        return True

    def _column_names(self, first: list[str]) -> tuple[list[str], bool]:
        """Return the names, and whether they came from the file."""
        for dialect in DIALECTS:
            if names := dialect.name_headerless(first):
                return names, False
            if not first[-1] and (names := dialect.name_headerless(first[:-1])):
                return [*names, ""], False  # Each line ends with a separator.
        if 2 * sum(map(is_numeral, first)) < len(first):
            return first, True
        raise InputError(
            f"{self._file.name}, line {self._above + 1}: {len(first)} columns of values and no "
            "header. NSL-KDD has 41 features and UNSW-NB15 has 47, so a column may be missing; "
            "any other table needs a first line of column names"
        )


def _head(file: InputFile) -> str:
    try:
        with file.open() as stream:
            head = stream.read(_HEAD_BYTES)
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(head)
    except UnicodeError as error:
        raise _not_text(file) from error
    except OSError as error:
        raise InputError(f"{file.name}: damaged or cut short: {error}") from error
    if "\0" in text:
        raise _not_text(file)
    if not text.strip():
        raise InputError(f"{file.name}: the input is empty")
    if text.lstrip()[0] in "{[@" or text.startswith("#separator"):
        raise InputError(f"{file.name}: JSON, ARFF and Zeek logs are not read; convert it to CSV")
    return text[: _HEAD_BYTES - 1]  # The csv module refuses a longer field.


def _not_text(file: InputFile) -> InputError:
    return InputError(
        f"{file.name}: neither a capture, Parquet, nor UTF-8 text; "
        "if it is a table, save it as CSV in UTF-8"
    )


def _rows(head: str, separator: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator)
    return [[cell.strip() for cell in row] for row in islice(reader, _HEAD_ROWS)]


def _shape(rows: list[list[str]]) -> tuple[int, int]:
    """Return how many rows have the commonest width, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))
