"""How a vote is held, and who takes part in it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, Self

from idsctl.flows.origin import Profile

Rule = Literal["majority", "weighted", "any"]


@dataclass(frozen=True)
class Procedure:
    rule: Rule = "majority"
    quorum: int = 1
    skew: float = 2.0
    """The seconds by which two sensors' clocks may differ."""


@dataclass(frozen=True)
class Voters:
    """The details of detections and of verdicts."""

    skills: dict[str, float] = field(default_factory=dict)
    """The balanced accuracy on validation of each voter that took part."""
    expected: list[str] = field(default_factory=list)
    """Those that are absent wherever they cast no ballot, rather than off the flow's route."""
    addresses: list[str] = field(default_factory=list)
    """The controllers' own, and their names, which may be addresses too."""
    profile: Profile | None = None
    is_incremental: bool = False
    """Whether any ran with `--state`, and so watches traffic as it happens."""

    def __post_init__(self) -> None:
        if not all(0 < skill < 1 for skill in self.skills.values()):
            raise ValueError("a voter's skill is not between 0 and 1")

    @classmethod
    def together(cls, parties: Iterable[Self]) -> Self:
        """A voter that is in several has its least skill, and the flows the least sure profile."""
        every = list(parties)
        skills = sorted((pair for each in every for pair in each.skills.items()), reverse=True)
        profiles = {each.profile for each in every}
        return cls(
            dict(sorted(dict(skills).items())),
            sorted({name for each in every for name in each.expected}),
            sorted({address for each in every for address in each.addresses}),
            next(each for each in (Profile.CIC_LEGACY, None, Profile.STANDARD) if each in profiles),
            any(each.is_incremental for each in every),
        )

    def weight(self, name: str) -> float:
        """The log-odds of being right, which is the best weight if voters err independently."""
        skill = self.skills.get(name, 0.5)
        return max(math.log(skill / (1 - skill)), 0.01)
