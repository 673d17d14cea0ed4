"""Where a set of flows came from, as far as it decides which models may score them."""

from dataclasses import dataclass, field
from enum import StrEnum

CAPTURE, UNKNOWN_LAYOUT = "capture", "table"
PREPARED = "prepared flows"
"""The layout of standard flows that have been through pandas, whatever they were read from."""


class Profile(StrEnum):
    """How packets are grouped into flows: as by Zeek, or as in the public CIC data sets."""

    STANDARD = "standard"
    CIC_LEGACY = "cic-legacy"


@dataclass(frozen=True)
class FlowOrigin:
    """The layout and profile of a set of flows, and how their input was read."""

    layout: str
    """`capture`, the name of a dialect, or `table` for a layout that is not known."""
    profile: Profile | None = None
    label_column: str | None = None
    benign: list[str] = field(default_factory=list)
    """With `label_column`, how the user said to read labels. A model reads later tables alike."""
    packets: int = 0
    """How many of its first packets each flow carries, at most."""
    keep: list[str] = field(default_factory=list)
    """The columns that the user asked to have carried into detections."""

    def describe(self) -> str:
        """Name the flows' profile, for a message."""
        if self.profile:
            return f"flows metered with the {self.profile} profile"
        return "a table with no meter profile"
