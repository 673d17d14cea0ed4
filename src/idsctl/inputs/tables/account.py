"""The account of one table's rows, with the places of the bad ones."""

from collections import Counter

from idsctl.artifacts.totals import Totals
from idsctl.errors import listing
from idsctl.inputs.tables.formats.cells import Rows

_PLACES_NAMED = 10


class Account:
    def __init__(self, file: str, place_name: str) -> None:
        self._file, self._place_name = file, place_name
        self._rows = 0
        self._skipped: Counter[str] = Counter()
        self._faults: dict[str, tuple[str, list[int]]] = {}

    def add(self, rows: Rows) -> None:
        self._rows += len(rows.places)
        for reason, places, fault in rows.omissions:
            self._rows += len(places)
            self._skipped[reason] += len(places)
            if fault:
                _, named = self._faults.setdefault(reason, (fault, []))
                named += places[: _PLACES_NAMED - len(named)].tolist()

    def totals(self) -> Totals:
        damage = [self._describe(reason) for reason in self._faults]
        return Totals(rows=self._rows, skipped=dict(self._skipped), damage=damage)

    def _describe(self, reason: str) -> str:
        fault, (first, *others) = self._faults[reason]
        message = f"{self._file}, {self._place_name} {first}: {fault}; it was skipped"
        if others:
            unnamed = self._skipped[reason] - 1 - len(others)
            more = f" and {unnamed:,} more" if unnamed else ""
            message += f", as were those at {listing(map(str, others), _PLACES_NAMED)}{more}"
        return message
