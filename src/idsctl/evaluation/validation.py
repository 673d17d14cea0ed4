"""The validation set, which feature selection reserves so that training can report on unseen rows.

`select` does not store the rows. It stores their seed and a digest of their `flow_id`s. `train`
draws them again, and relies on them only if the digests agree.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
from msgspec import Meta
from xxhash import xxh3_128_hexdigest

from idsctl.arrays import Array
from idsctl.evaluation.splits import Groups, Periods, possible_splittings, splitting
from idsctl.flows.examples import Examples

VALIDATION_SHARE = 0.1


class ValidationSplit(NamedTuple):
    split: Groups | Periods
    seed: int

    def held_out(self, share: float = VALIDATION_SHARE) -> Array:
        """Mark the validation rows. A larger share holds them and more."""
        return self.split.held_out(share, np.random.default_rng(self.seed))


@dataclass(frozen=True)
class Reservation:
    """The rows that a feature search was not given."""

    flows: int
    seed: Annotated[int, Meta(ge=0)]
    digests: list[str]
    """One for each validation set that a model may need."""

    @classmethod
    def of(cls, examples: Examples, seed: int) -> tuple[Self, Array]:
        """Return the record, and a mark for each reserved row."""
        sets = [ValidationSplit(each, seed).held_out() for each in possible_splittings(examples)]
        reserved = np.any(sets, axis=0)
        return cls(int(reserved.sum()), seed, [_digest(examples, each) for each in sets]), reserved

    def find(self, examples: Examples) -> ValidationSplit | None:
        """Return the split of these flows whose validation rows were all reserved, if any is."""
        found = ValidationSplit(splitting(examples, examples.classes()[1]), self.seed)
        return found if _digest(examples, found.held_out()) in self.digests else None


def _digest(examples: Examples, rows: Array) -> str:
    ids = examples.flows["flow_id"].to_numpy()[rows]
    return xxh3_128_hexdigest(np.sort(ids).astype("<i8").tobytes())
