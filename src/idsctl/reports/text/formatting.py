"""Plain text for terminals and mail. Whatever came from an input is shown, never obeyed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from rich.cells import cell_len


def printable(text: str) -> str:
    """Spell out control characters, which could otherwise drive the reader's terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else noun + 's'}"


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100%, which would read as none or all."""
    if share is None:
        return "-"
    return f"{share if share in (0, 1) else min(max(share, 0.0001), 0.9999):.2%}"


def period(first: datetime, last: datetime) -> str:
    return f"{first:%F %T} to {last:{'%T' if last.date() == first.date() else '%F %T'}} UTC"


def size(count: float) -> str:
    """Of bytes."""
    units = ("B", "kB", "MB", "GB", "TB", "PB")
    power = min((len(f"{count:.0f}") - 1) // 3, len(units) - 1)
    return f"{count / 1000**power:.{min(power, 1)}f} {units[power]}"


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Iterable[Sequence[str | int]]
    text_columns: int = 1
    """How many columns, from the left, are aligned left."""

    def lines(self) -> list[str]:
        cells = [
            [f"{cell:,}" if isinstance(cell, int) else printable(cell) for cell in row]
            for row in (self.header, *self.rows)
        ]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

        def padded(column: int, cell: str) -> str:
            padding = " " * (widths[column] - cell_len(cell))
            return cell + padding if column < self.text_columns else padding + cell

        return ["  " + "  ".join(map(padded, range(len(row)), row)).rstrip() for row in cells]


Block = str | Table
"""A line of prose, or a table."""


def typeset(blocks: Iterable[Block]) -> str:
    """Set tables off by blank lines."""
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Table):
            lines += ([] if lines[-1:] == [""] else [""]) + block.lines() + [""]
        else:
            lines.append(printable(block))
    return "\n".join(lines).strip("\n") + "\n"
