"""How the user asked for input to be read."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

from idsctl.errors import UsageError
from idsctl.features.encoding import Encoding
from idsctl.flows.origin import Profile
from idsctl.flows.time import Watermark
from idsctl.readers.checkpoint import Resume

_SEED = secrets.randbits(64)


@dataclass(frozen=True)
class ReadOptions:
    rules: Path | None = None
    label: str | None = None
    label_column: str | None = None
    benign: list[str] = field(default_factory=list)
    jobs: int = 1
    timezone: str | None = None
    """That of times without one."""
    profile: Profile | None = None
    """How to meter captures, if not by the standard profile."""
    packets: int = 0
    context: bool | None = None
    """Whether flows get host context. By default those of captures and sensors' logs do."""
    actions: bool = False
    """Whether even flows without context get their sources' actions, given hosts and times."""
    expected: Encoding | None = None
    """The features of the model that will score the flows, which settle any doubtful type."""
    classes: list[str] = field(default_factory=list)
    """Those of that model, whose spellings are then the ones to use."""
    usual_label_column: str | None = None
    """Where that model's training table had its label. Used if the table has such a column."""
    resume: Resume | None = None
    watermark: Watermark = field(default_factory=Watermark)

    @property
    def adds_context(self) -> bool:
        """To the flows of captures."""
        return self.context is not False or self.actions

    @property
    def seed(self) -> int:
        """For the hashes of host context."""
        return self.resume.carry.seed if self.resume else _SEED

    def __post_init__(self) -> None:
        if self.rules and self.label:
            raise UsageError("--labels and --label both say what the flows are; give one of them")

    def settings(self) -> dict[str, object]:
        """The options that were given, for an artifact's provenance."""
        given = {
            "labels": self.rules and str(self.rules),
            "label": self.label,
            "label_column": self.label_column,
            "benign": self.benign,
            "timezone": self.timezone,
            "profile": self.profile,
            "packets": self.packets,
        }
        return {option: value for option, value in given.items() if value} | (
            {} if self.context is None else {"context": self.context}
        )
