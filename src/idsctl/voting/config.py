"""How a vote is held, and who takes part in it."""

from dataclasses import dataclass
from typing import Literal

VotingMethod = Literal["majority", "weighted", "any"]


@dataclass(frozen=True)
class VoteConfig:
    rule: VotingMethod = "majority"
    quorum: int = 1
    skew: float = 2.0
    """The seconds by which two sensors' clocks may differ."""
