"""Which cells are of one incident. A sweep is one, and so is an attack from many sources."""

import numpy as np
import polars as pl

from idsctl.arrays import Array, mix, run_starts
from idsctl.detection.matching import chains
from idsctl.incidents.alerts import LONGEST_PAUSE
from idsctl.parallel import ordered_map

_MANY = 5
"""Hosts."""


def fold(cells: pl.DataFrame, jobs: int) -> Array:
    """Return a number for each cell, which those of one incident share."""
    predicted, attackers, victims = (_codes(cells[n]) for n in ("predicted", "attacker", "victim"))
    firsts, lasts = (cells[name].fill_null(0).to_numpy() for name in ("first", "last"))

    def spells(hosts: Array, rows: Array | slice = slice(None)) -> Array:
        return chains(mix(predicted[rows], hosts[rows]), firsts[rows], lasts[rows], LONGEST_PAUSE)

    of_attacker, of_victim = ordered_map(spells, [attackers, victims], jobs)
    swept, crowd = _distinct_in(of_attacker, victims), _distinct_in(of_victim, attackers)
    # Many bots that each scan many hosts are both. The wider view leaves the fewer incidents.
    numbers = np.where(swept >= crowd, 3 * of_attacker, 3 * of_victim + 1)
    pairs = np.flatnonzero(np.maximum(swept, crowd) < _MANY)
    numbers[pairs] = 3 * spells(attackers << 32 | victims, pairs) + 2
    return numbers


def _codes(names: pl.Series) -> Array:
    return (names.to_physical().cast(pl.Int64) + 1).fill_null(0).to_numpy()


def _distinct_in(spells: Array, hosts: Array) -> Array:
    """For each cell, how many hosts its spell has."""
    both = np.sort(spells << 32 | hosts)
    counts: Array = np.bincount(both[run_starts(both)] >> 32)[spells]
    return counts
