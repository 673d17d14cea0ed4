"""Where a set of flows came from, as far as it decides which models may score them."""

from dataclasses import dataclass, field

STANDARD = "standard"
"""The profile of flows cut as Zeek cuts them."""
UNKNOWN_LAYOUT = "table"


@dataclass(frozen=True)
class Origin:
    layout: str
    """`capture`, the name of a dialect, or `table` for a layout that is not known."""
    profile: str | None = None
    """The rules by which packets were cut into flows, if they are known."""
    label_column: str | None = None
    benign: list[str] = field(default_factory=list)
    """With `label_column`, how the user said to read labels. A model reads later tables alike."""

    def describe(self) -> str:
        if self.profile:
            return f"flows metered with the {self.profile} profile"
        return "a table with no meter profile"
