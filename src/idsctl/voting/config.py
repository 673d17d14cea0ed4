"""The settings of a vote."""

from dataclasses import dataclass
from typing import Literal

VotingMethod = Literal["majority", "weighted", "any"]


@dataclass(frozen=True)
class VoteConfig:
    """How a vote is decided. The names of the fields are stored in the verdicts' provenance."""

    rule: VotingMethod = "majority"
    quorum: int = 1
    """A flow with fewer votes is left undecided."""
    skew: float = 2.0
    """The seconds by which two sensors' clocks may differ."""
