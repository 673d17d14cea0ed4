"""The account of one table's rows, with the places of the bad ones."""

from collections import Counter

from idsctl.diagnostics.stats import RunStats
from idsctl.errors import listing
from idsctl.readers.tables.parsers.base import ParsedRows

_PLACES_NAMED = 10


class RowStats:
    def __init__(self, file: str, place_name: str) -> None:
        self._file, self._place_name = file, place_name
        self._rows = 0
        self._skipped: Counter[str] = Counter()
        self._faults: dict[str, tuple[str, list[int]]] = {}

    def add(self, rows: ParsedRows) -> None:
        self._rows += len(rows.places)
        for reason, places, fault in rows.omissions:
            self._rows += len(places)
            self._skipped[reason] += len(places)
            if fault:
                _, named = self._faults.setdefault(reason, (fault, []))
                named += places[: _PLACES_NAMED - len(named)].tolist()

    def stats(self) -> RunStats:
        damage = [self._describe(reason) for reason in self._faults]
        return RunStats(rows=self._rows, skipped=dict(self._skipped), damage=damage)

    def _describe(self, reason: str) -> str:
        fault, (first, *others) = self._faults[reason]
        message = f"{self._file}, {self._place_name} {first}: {fault}; it was skipped"
        if others:
            unnamed = self._skipped[reason] - 1 - len(others)
            more = f" and {unnamed:,} more" if unnamed else ""
            message += f", as were those at {listing(map(str, others), _PLACES_NAMED)}{more}"
        return message
