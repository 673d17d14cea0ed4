"""The steps that the compiled hash tables share."""

import numpy as np

from idsctl.arrays import Array
from idsctl.compiled import step


@step
def stirred(key: np.uint64, word: np.uint64, odd: np.uint64) -> np.uint64:
    spread = (key ^ word) * odd
    return spread ^ spread >> np.uint64(32)


@step
def unchain(slot: int, bucket: int, buckets: Array, slots: Array) -> None:
    """Take a slot out of its bucket's chain, which is linked through the field `chained`."""
    before = buckets[bucket]
    if before == slot:
        buckets[bucket] = slots[slot].chained
    else:
        while slots[before].chained != slot:
            before = slots[before].chained
        slots[before].chained = slots[slot].chained
