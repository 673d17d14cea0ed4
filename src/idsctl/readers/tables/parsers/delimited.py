"""CSV and its relatives: Zeek's logs, ARFF and VPC flow logs.

A tidy block is parsed straight to numbers by Polars, which is the faster by far but cannot say
which rows it stumbles on. Any other is read as text by Arrow, so that a bad cell costs one row.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from idsctl._internal.arrays import Array, to_mask
from idsctl.diagnostics.stats import RunStats
from idsctl.errors import InputError
from idsctl.files.input import InputFile
from idsctl.flows.columns import name_key
from idsctl.readers.tables.parsers.base import ParsedRows, SkippedRows
from idsctl.readers.tables.parsers.headers import find_header, sample
from idsctl.readers.tables.parsers.lines import Block, blocks, to_arrow
from idsctl.readers.tables.type_inference import uses_decimal_commas

_REMARK, _UNCLOSED = "\x01", "\x02"
"""These take the place of lines that are no rows, so that the others keep their numbers."""
_TOTALS = re.compile(r'(?im)^"?((grand )?totals?|sum)"?\s*(?:[,;\t|]|$)')
_LAST_LINES = 1 << 13
"""The bytes at the end of a file in which to look for a spreadsheet's row of totals."""


class DelimitedCells:
    place_name = "line"

    def __init__(self, file: InputFile, head: str, remarks: str | None = None) -> None:
        self._file = file
        header = find_header(head, file.name)
        self._header = replace(header, remarks=header.remarks or remarks)
        self.names = self._header.names
        separator = re.escape(self._header.separator)
        # Looking out for them slows the parser.
        self._has_dashes = bool(re.search(f"{separator}-({separator}|\r|\n)", head))
        self.decimal_comma = self._finds_decimal_commas(head)

    def pieces(self, stats: RunStats) -> Iterator[Block]:
        stats.rows += self._header.titles
        stats.skip("line above the table", self._header.titles)
        return blocks(self._file, stats, self._header.lines, self._header.quote)

    def read(
        self, piece: Block, wanted: Collection[int], numeric: Collection[int] = ()
    ) -> ParsedRows:
        for old, new in self._header.rewrites:
            rewritten = piece.data.replace(old.encode(), new.encode())
            piece = Block.of(piece.first_line, rewritten, piece.is_last)
        is_worth_trying = numeric and not self.decimal_comma and self._is_rectangular(piece)
        ending = piece.data[-_LAST_LINES:] if piece.is_last else b""
        if is_worth_trying and not _TOTALS.search(ending.decode(errors="replace")):
            return self._typed(piece, wanted, numeric) or self._as_text(piece)
        return self._as_text(piece)

    def _is_rectangular(self, block: Block) -> bool:
        separators = np.frombuffer(block.data, np.uint8) == ord(self._header.separator)
        starts, expected = np.append(0, block.ends[:-1] + 1), len(self.names) - 1
        # Counting in bytes is quick. The total rules out a line that has 256 too many.
        per_line = np.add.reduceat(separators.view(np.uint8), starts, dtype=np.uint8)
        is_even = bool((per_line == expected % 256).all())
        return is_even and np.count_nonzero(separators) == expected * len(starts)

    def _typed(
        self, block: Block, wanted: Collection[int], numeric: Collection[int]
    ) -> ParsedRows | None:
        kinds = {
            str(at): pl.Float64 if at in numeric else pl.String for at in range(len(self.names))
        }
        try:
            table = pl.read_csv(
                block.data,
                has_header=False,
                separator=self._header.separator,
                quote_char=self._header.quote or None,
                schema=kinds,
                columns=sorted(wanted),
                null_values={str(at): "-" for at in numeric} if self._has_dashes else None,
            )
        except pl.exceptions.PolarsError:
            return None
        may_have_blanks = all(column.has_nulls() for column in table if int(column.name) in numeric)
        if may_have_blanks or len(table) != len(block.ends):
            return None
        return ParsedRows({int(column.name): to_arrow(column) for column in table}, block.places)

    def _as_text(self, block: Block) -> ParsedRows:
        text, notes = block.text()
        text = text.replace("\r\n", "\n").replace("\r", " ")
        if self._header.remarks:
            padding = f"[ {self._header.separator}]*"
            text = re.sub(f"(?m)^(?:{self._header.remarks}){padding}$", _REMARK, text)
        table, ragged = self._split(text)
        quote = self._header.quote
        if quote and (text.count(quote) % 2 or any("\n" in row.text for row in ragged)):
            # A quote is never closed. Then no value may span lines, or it would swallow the rest.
            table, ragged = self._split(self._unclosed_lines().sub(_UNCLOSED, text))

        is_ragged = np.isin(np.arange(len(table) + len(ragged)), [row.number - 1 for row in ragged])
        places = block.first_line + _line_offsets(table, is_ragged, len(block.ends))
        rows = ParsedRows(dict(enumerate(table.columns)), places[~is_ragged], notes=notes)
        rows.omissions += self._explain(ragged, places[is_ragged])
        self._omit_filler(rows, block.is_last)
        return rows

    def _split(self, text: str) -> tuple[pa.RecordBatch, list[Any]]:
        """Return the rows that have the right number of fields, and the others."""
        ragged, names, data = [], list(map(str, range(len(self.names)))), text.encode()

        def set_aside(row: Any) -> str:
            ragged.append(row)
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            # With threads, Arrow cannot tell the numbers of the rows.
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._header.separator,
                quote_char=self._header.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return pa.record_batch([each.combine_chunks() for each in table.columns], names), ragged

    def _unclosed_lines(self) -> re.Pattern[str]:
        quote, separator = self._header.quote, re.escape(self._header.separator)
        opened = f"{quote}(?:[^{quote}\n]|{quote}{quote})*+"
        field = f"(?:{opened}{quote}|(?!{quote}))[^{separator}\n]*+"
        return re.compile(f"(?m)^(?:{field}{separator})*+{opened}$")

    def _explain(self, ragged: list[Any], places: Array) -> Iterator[SkippedRows]:
        texts = np.array(
            [row.text.strip(f' \t"{self._header.separator}') for row in ragged], object
        )
        if (is_blank := texts == "").any():
            yield SkippedRows("blank row", places[is_blank])
        if (is_unclosed := texts == _UNCLOSED).any():
            yield SkippedRows("unclosed quote", places[is_unclosed], "a quote is never closed")
        if (is_faulty := ~is_blank & ~is_unclosed & (texts != _REMARK)).any():
            for text, place in zip(texts[is_faulty], places[is_faulty], strict=True):
                if text.startswith("#fields"):
                    raise self._other_header(place)
            fields = ragged[is_faulty.argmax()].actual_columns
            fault = f"{fields} fields where {len(self.names)} belong"
            yield SkippedRows("wrong number of fields", places[is_faulty], fault)

    def _omit_filler(self, rows: ParsedRows, is_last: bool) -> None:
        """Leave out blank rows, totals, and the headers that joining files leaves in the middle."""
        blank = np.ones(len(rows.places), bool)
        for column in rows.columns.values():
            if blank.any():
                blank &= ~to_mask(pc.match_substring_regex(column, r"\S"))
        rows.omit(blank, "blank row")
        if is_last and len(rows.places) and _TOTALS.match(rows.columns[0][-1].as_py() or ""):
            rows.omit(rows.places == rows.places[-1], "row of totals")

        keys = [name_key(name) for name in self.names]
        named = [at for at, key in enumerate(keys) if key]
        spellings = pa.array([name.casefold() for name in self.names if name])
        repeated = np.ones(len(rows.places), bool)
        for at in named[:1] + named[-1:]:
            cells = pc.utf8_lower(pc.utf8_trim(rows.columns[at], ' "\ufeff'))
            repeated &= to_mask(pc.is_in(cells, spellings))
        for row in np.flatnonzero(repeated):
            found = [
                name_key((rows.columns[at][row].as_py() or "").strip('"\ufeff')) for at in named
            ]
            if found != [keys[at] for at in named]:
                if sorted(found) == sorted(filter(None, keys)):
                    raise self._other_header(rows.places[row])
                repeated[row] = False
        rows.omit(repeated, "repeated header")

    def _other_header(self, line: int) -> InputError:
        return InputError(
            f"{self._file.name}, line {line:,}: a header with other columns, or in another order; "
            "give the files that were joined here one by one"
        )

    def _finds_decimal_commas(self, head: str) -> bool:
        """Semicolons suggest them but prove nothing, so such a file is read until it shows."""
        separator = self._header.separator
        shown = uses_decimal_commas([cell for row in sample(head, separator) for cell in row])
        if shown is not None or separator != ";":
            return bool(shown)
        for block in self.pieces(RunStats()):
            cells = pc.unique(pa.chunked_array(self._as_text(block).columns.values()))
            marked = cells.filter(pc.match_substring_regex(cells, r"\d[.,]\d"))
            if (shown := uses_decimal_commas(marked.to_pylist())) is not None:
                return shown
        return True


def _line_offsets(table: pa.RecordBatch, is_ragged: Array, lines: int) -> Array:
    """The line on which each row begins, ragged or not, counting from 0."""
    spans = np.ones(len(is_ragged), np.int64)
    if len(spans) < lines:
        for column in table.columns:
            spans[~is_ragged] += pc.count_substring(column, "\n").fill_null(0).to_numpy()
    offsets: Array = np.cumsum(spans) - spans
    return offsets
