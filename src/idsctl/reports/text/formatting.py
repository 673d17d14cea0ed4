"""Plain text for terminals and mail: numbers, sizes, times and tables."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from idsctl.files.sanitize import printable

_UNLIMITED_WIDTH = 1 << 30
"""A table is never wrapped or cropped, so it reads the same in a terminal, a pipe and mail."""


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 flow" and "1,520 flows"."""
    return f"{number:,} {noun if number == 1 else noun + 's'}"


def percent(share: float | None) -> str:
    """Format a share. It never rounds to 0% or 100%, which would read as none or all."""
    if share is None:
        return "-"
    return f"{share if share in (0, 1) else min(max(share, 0.0001), 0.9999):.2%}"


def period(first: datetime, last: datetime) -> str:
    """Format a time range, giving the date once if it is the same."""
    return f"{first:%F %T} to {last:{'%T' if last.date() == first.date() else '%F %T'}} UTC"


def size(count: float) -> str:
    """Format a number of bytes in decimal units."""
    from rich import filesize

    return filesize.decimal(round(count))


def clipped(text: str, most: int) -> str:
    """Shorten text to `most` characters, ending it in dots."""
    return text if len(text) <= most else f"{text[: most - 3]}..."


def decimal(value: float | None) -> str:
    """Format a metric to four places, or as a dash if it is undefined."""
    return "-" if value is None else f"{value:.4f}"


@dataclass(frozen=True)
class Table:
    """A table in a report, which can be laid out as text or as HTML."""

    header: Sequence[str]
    rows: Iterable[Sequence[str | int]]
    text_columns: int = 1
    """How many columns, from the left, are aligned left."""

    def lines(self) -> list[str]:
        """Return the table as indented lines of plain text."""
        from rich import console, table, text  # It takes about 25 ms to import.

        grid = table.Table.grid(padding=(0, 2))
        for column in range(len(self.header)):
            grid.add_column(justify="left" if column < self.text_columns else "right")
        for row in (self.header, *self.rows):
            cells = (f"{cell:,}" if isinstance(cell, int) else printable(cell) for cell in row)
            grid.add_row(*map(text.Text, cells))  # A Text is never read as markup.
        page = io.StringIO()
        console.Console(
            file=page, width=_UNLIMITED_WIDTH, height=1, color_system=None, force_jupyter=False
        ).print(grid)
        return [f"  {line}".rstrip() for line in page.getvalue().splitlines()]


Block = str | Table
"""A line of prose, or a table."""


def typeset(blocks: Iterable[Block]) -> str:
    """Join blocks into text that is safe to print, with blank lines around tables."""
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Table):
            lines += ([] if lines[-1:] == [""] else [""]) + block.lines() + [""]
        else:
            lines.append(printable(block))
    return "\n".join(lines).strip("\n") + "\n"
