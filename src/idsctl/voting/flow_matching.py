"""Flow correlation: which detections are of one flow, though each sensor splits and times its own.

Detections with the same endpoints whose times touch form a chain. Nearly always a chain is
one-to-one: it has one detection from each voter, and is one flow. In a many-to-many chain some
voter has several, since ports were used again or a connection was split. There the flows of the
median voter are taken, and the other detections are fitted to them.

A chain and a time in it are written as one complex number, since numpy orders those by the real
part and then by the imaginary.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, group_argmax, run_lengths, run_starts

_NONE = -1


@dataclass(frozen=True)
class Observations:
    """The parts of detections that correlation needs. Times are in microseconds."""

    row: Array
    chain: Array
    start: Array
    end: Array
    flow_id: Array
    voter: Array
    packets: Array
    priority: Array
    """Of a voter's several detections for one flow, the highest is its ballot."""

    @property
    def voter_chains(self) -> Array:
        """A number that is equal for one voter's detections in one chain."""
        voter_chains: Array = self.chain << 32 | self.voter
        return voter_chains

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(*(getattr(self, each.name)[chosen] for each in fields(self)))


class Matches(NamedTuple):
    """Ballots matched to flows, both as rows of the detections."""

    flows: Array
    """For each ballot, the row that stands for its flow. Equal ones are next to each other."""
    ballots: Array
    """Rows, in the order of their voters within each flow."""


def chains(keys: Array, starts: Array, ends: Array, skew: int) -> Array:
    """Return the number of each detection's chain."""
    groups = pa.array(keys).dictionary_encode().indices.to_numpy().astype(np.int64)
    by_time = np.argsort(starts)
    order = by_time[np.sort(groups[by_time] << 32 | np.arange(len(keys))) & 0xFFFFFFFF]
    groups = groups[order]
    reached = np.maximum.accumulate(groups + 1j * ends[order])
    numbers = np.zeros(len(keys), int)
    numbers[order[1:]] = np.cumsum(groups[1:] + 1j * (starts[order[1:]] - skew) > reached[:-1])
    return numbers


def separate(observed: Observations) -> tuple[Observations, Observations]:
    """Return the one-to-one chains by voter, and the many-to-many ones by voter and then time."""
    voter_chains = observed.voter_chains
    order = np.argsort(voter_chains)
    is_many = np.zeros(observed.chain.max(initial=0) + 1, bool)
    is_many[observed.chain[order[1:][np.diff(voter_chains[order]) == 0]]] = True
    many = observed[np.flatnonzero(is_many[observed.chain])]
    by_time = np.lexsort((many.flow_id, many.start, many.voter, many.chain))
    return observed[order[~is_many[observed.chain[order]]]], many[by_time]


def match_one_to_one(observed: Observations) -> Matches:
    """Match each chain as one flow, for which the sensor with the most packets stands."""
    leads = group_argmax(observed.chain, observed.packets)
    return Matches(np.repeat(observed.row[leads], run_lengths(observed.chain)), observed.row)


def match_many_to_many(observed: Observations, skew: int) -> Matches:
    """Match each detection to the flow that it overlaps most, or make it a flow if there is none.

    A long detection also votes on the other flows that it covers.
    """
    turns = _voter_order(observed)
    by_voter = [np.flatnonzero(turns == turn) for turn in range(turns.max(initial=0) + 1)]
    assigned = np.arange(len(observed))
    flows = by_voter[0]
    for own in by_voter[1:]:
        found = _nearest(observed, flows, own, skew)
        for better in (
            _by_position(observed, by_voter[0], own, skew),
            _with_same_id(observed, flows, own),
        ):
            found = np.where(better == _NONE, found, better)
        assigned[own] = np.where(found == _NONE, own, found)
        flows = np.append(flows, own[found == _NONE])
        flows = flows[np.lexsort((observed.start[flows], observed.chain[flows]))]

    pairs = [np.array([assigned, np.arange(len(observed))])]
    for own in by_voter:
        unvoted = flows[~np.isin(flows, assigned[own])]
        covering = _nearest(observed, own, unvoted, skew)
        pairs.append(np.array([unvoted, covering])[:, covering != _NONE])
    flow, ballot = np.hstack(pairs)
    cast = group_argmax(flow << 32 | observed.voter[ballot], observed.priority[ballot])
    return Matches(observed.row[flow[cast]], observed.row[ballot[cast]])


def _voter_order(observed: Observations) -> Array:
    """Number each chain's voters from 0, which has the median count of flows, then of time."""
    voter_chains = observed.voter_chains
    sizes, chain = run_lengths(voter_chains), observed.chain[run_starts(voter_chains)]
    voters = np.repeat(run_lengths(chain), run_lengths(chain))
    times = np.add.reduceat(observed.end - observed.start, run_starts(voter_chains))
    turns = np.empty(len(sizes), int)
    turns[np.lexsort((times, sizes, chain))] = (_places_in_runs(chain) - (voters - 1) // 2) % voters
    return np.repeat(turns, sizes)


def _nearest(observed: Observations, among: Array, own: Array, skew: int) -> Array:
    """For each of `own`, whichever of the two around its middle overlaps it more."""
    if not len(among):
        return np.full(len(own), _NONE)
    middles = observed.chain[own] + 0.5j * (observed.start[own] + observed.end[own])
    after = np.searchsorted(observed.chain[among] + 1j * observed.start[among], middles, "right")
    around = among[np.clip([after - 1, after], 0, len(among) - 1)]
    overlaps = _overlap(observed, around, own)
    nearest = np.where(overlaps[1] > overlaps[0], around[1], around[0])
    return np.where(overlaps.max(axis=0) >= -skew, nearest, _NONE)


def _by_position(observed: Observations, leading: Array, own: Array, skew: int) -> Array:
    """Where two voters have equally many flows, the nth is the nth, even if a skewed clock puts
    another nearer."""
    first, end = (
        np.searchsorted(observed.chain[leading], observed.chain[own], side)
        for side in ("left", "right")
    )
    nth = leading[np.minimum(first + _places_in_runs(observed.chain[own]), end - 1)]
    counts = run_lengths(observed.chain[own])
    fits = (end - first == np.repeat(counts, counts)) & (_overlap(observed, nth, own) >= -skew)
    return np.where(np.isin(observed.chain[own], observed.chain[own[~fits]]), _NONE, nth)


def _with_same_id(observed: Observations, among: Array, own: Array) -> Array:
    by_id = among[np.argsort(observed.flow_id[among], kind="stable")]
    found = by_id[np.searchsorted(observed.flow_id[by_id], observed.flow_id[own]) % len(by_id)]
    return np.where(observed.flow_id[found] == observed.flow_id[own], found, _NONE)


def _overlap(observed: Observations, one: Array, other: Array) -> Array:
    """The time that two share. If negative, it is the gap between them."""
    end, start = np.minimum(observed.end[one], observed.end[other]), observed.start[one]
    shared = end - np.maximum(start, observed.start[other])
    return np.where(observed.chain[one] == observed.chain[other], shared, -np.inf)


def _places_in_runs(values: Array) -> Array:
    places: Array = np.arange(len(values)) - np.repeat(run_starts(values), run_lengths(values))
    return places
