"""Noticing that a sensor's files leave out some time, as when it stopped or a file was lost."""

import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import NamedTuple

from idsctl.diagnostics.warnings import ResultWarning, WarningType
from idsctl.files.decompression import unpacked_name

_LEAST_GAP, _LEAST_GAP_IF_SPARSE = 5, 900
"""Seconds. A few records show little of how long their network can be quiet."""
_OVER_USUAL_SILENCE, _SILENCES_IF_STEADY = 3, 10


class Coverage(NamedTuple):
    """The time that one file covers, in seconds."""

    name: str
    start: float
    end: float
    silence: float
    """The longest within it."""

    @property
    def is_steady(self) -> bool:
        return self.end - self.start >= max(_LEAST_GAP, _SILENCES_IF_STEADY * self.silence)


def gap_between(before: Coverage | None, after: Coverage) -> Iterator[ResultWarning]:
    if before is None:
        return
    gap = after.start - before.end
    least = _LEAST_GAP if before.is_steady and after.is_steady else _LEAST_GAP_IF_SPARSE
    if gap > max(least, _OVER_USUAL_SILENCE * max(before.silence, after.silence)):
        yield ResultWarning(
            WarningType.GAP,
            f"{after.name}: begins {timedelta(seconds=round(gap))} after {before.name} ends, and "
            "that gap was not examined; a file may be missing, or the sensor may have stopped",
        )


def last_of_series(earlier: Iterable[Coverage], file: Coverage, apart: float) -> Coverage | None:
    """The latest file whose name differs from this one's in digits alone, if it ended more than
    `apart` seconds before. A nearer one would have been continued, were it the same sensor's."""
    series = (each for each in earlier if _pattern(each.name) == _pattern(file.name))
    last = max(series, key=lambda each: each.end, default=None)
    return last if last and file.start - last.end > apart else None


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "", unpacked_name(name))
