"""Counting a table's rows, and reporting where the bad ones are."""

from collections import Counter

from idsctl.diagnostics.stats import RunStats
from idsctl.errors import listing
from idsctl.readers.tables.parsers.base import ParsedRows

_MAX_ROWS_LISTED = 10


class RowStats:
    """The counts of one table's rows: read, and skipped by reason."""

    def __init__(self, file: str, row_word: str) -> None:
        self._file, self._row_word = file, row_word
        self._rows = 0
        self._skipped: Counter[str] = Counter()
        self._faults: dict[str, tuple[str, list[int]]] = {}

    def add(self, rows: ParsedRows) -> None:
        """Count the rows of one chunk."""
        self._rows += len(rows.row_numbers)
        for reason, row_numbers, fault in rows.skipped:
            self._rows += len(row_numbers)
            self._skipped[reason] += len(row_numbers)
            if fault:
                _, named = self._faults.setdefault(reason, (fault, []))
                named += row_numbers[: _MAX_ROWS_LISTED - len(named)].tolist()

    def stats(self) -> RunStats:
        """Return the counts, with a message for each kind of damage."""
        damage = [self._describe(reason) for reason in self._faults]
        return RunStats(rows=self._rows, skipped=dict(self._skipped), damage=damage)

    def _describe(self, reason: str) -> str:
        fault, (first, *others) = self._faults[reason]
        message = f"{self._file}, {self._row_word} {first}: {fault}; it was skipped"
        if others:
            unnamed = self._skipped[reason] - 1 - len(others)
            more = f" and {unnamed:,} more" if unnamed else ""
            message += f", as were those at {listing(map(str, others), _MAX_ROWS_LISTED)}{more}"
        return message
