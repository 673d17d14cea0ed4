"""Which detections are of the same flow, when each sensor has cut and timed flows in its own way.

Detections with the same endpoints whose times touch form a chain. Nearly always a chain has one
from each voter, and is one flow. In a tangled one, some voter has several: ports were used again,
or a connection was cut in pieces. There the middle voter's cut is taken, and the others fit to it.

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
    """Detections, as much of them as matching needs. Times are in microseconds."""

    row: Array
    chain: Array
    start: Array
    end: Array
    flow_id: Array
    voter: Array
    packets: Array
    suspicion: Array
    """Of a voter's several detections for one flow, the highest is its ballot."""

    @property
    def seats(self) -> Array:
        """Equal for one voter's detections in one chain."""
        seats: Array = self.chain << 32 | self.voter
        return seats

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(*(getattr(self, each.name)[chosen] for each in fields(self)))


class Matches(NamedTuple):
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


def separate(seen: Observations) -> tuple[Observations, Observations]:
    """Return the plain chains, by voter, and the tangled ones, by voter and then by time."""
    seats = seen.seats
    order = np.argsort(seats)
    is_tangled = np.zeros(seen.chain.max(initial=0) + 1, bool)
    is_tangled[seen.chain[order[1:][np.diff(seats[order]) == 0]]] = True
    tangled = seen[np.flatnonzero(is_tangled[seen.chain])]
    by_time = np.lexsort((tangled.flow_id, tangled.start, tangled.voter, tangled.chain))
    return seen[order[~is_tangled[seen.chain[order]]]], tangled[by_time]


def match_plain(seen: Observations) -> Matches:
    """The sensor that saw the most packets stands for the flow."""
    leads = group_argmax(seen.chain, seen.packets)
    return Matches(np.repeat(seen.row[leads], run_lengths(seen.chain)), seen.row)


def match_tangled(seen: Observations, skew: int) -> Matches:
    """Every detection goes to the flow that it overlaps most, or becomes a flow if there is none.
    A long one also votes on the other flows that it covers."""
    turns = _turns(seen)
    voices = [np.flatnonzero(turns == turn) for turn in range(turns.max(initial=0) + 1)]
    homes = np.arange(len(seen))
    flows = voices[0]
    for own in voices[1:]:
        found = _nearest(seen, flows, own, skew)
        for surer in (_in_step(seen, voices[0], own, skew), _with_same_id(seen, flows, own)):
            found = np.where(surer == _NONE, found, surer)
        homes[own] = np.where(found == _NONE, own, found)
        flows = np.append(flows, own[found == _NONE])
        flows = flows[np.lexsort((seen.start[flows], seen.chain[flows]))]

    pairs = [np.array([homes, np.arange(len(seen))])]
    for own in voices:
        unheard = flows[~np.isin(flows, homes[own])]
        lent = _nearest(seen, own, unheard, skew)
        pairs.append(np.array([unheard, lent])[:, lent != _NONE])
    flow, ballot = np.hstack(pairs)
    cast = group_argmax(flow << 32 | seen.voter[ballot], seen.suspicion[ballot])
    return Matches(seen.row[flow[cast]], seen.row[ballot[cast]])


def _turns(seen: Observations) -> Array:
    """Number each chain's voters from 0, which has the median count of flows, then of time."""
    seats = seen.seats
    sizes, chain = run_lengths(seats), seen.chain[run_starts(seats)]
    voters = np.repeat(run_lengths(chain), run_lengths(chain))
    times = np.add.reduceat(seen.end - seen.start, run_starts(seats))
    turns = np.empty(len(sizes), int)
    turns[np.lexsort((times, sizes, chain))] = (_places_in_runs(chain) - (voters - 1) // 2) % voters
    return np.repeat(turns, sizes)


def _nearest(seen: Observations, among: Array, own: Array, skew: int) -> Array:
    """For each of `own`, whichever of the two around its middle overlaps it more."""
    if not len(among):
        return np.full(len(own), _NONE)
    middles = seen.chain[own] + 0.5j * (seen.start[own] + seen.end[own])
    after = np.searchsorted(seen.chain[among] + 1j * seen.start[among], middles, "right")
    around = among[np.clip([after - 1, after], 0, len(among) - 1)]
    overlaps = _overlap(seen, around, own)
    nearest = np.where(overlaps[1] > overlaps[0], around[1], around[0])
    return np.where(overlaps.max(axis=0) >= -skew, nearest, _NONE)


def _in_step(seen: Observations, leading: Array, own: Array, skew: int) -> Array:
    """Where two voters have equally many flows, the nth is the nth, even if a skewed clock puts
    another nearer."""
    first, end = (
        np.searchsorted(seen.chain[leading], seen.chain[own], side) for side in ("left", "right")
    )
    nth = leading[np.minimum(first + _places_in_runs(seen.chain[own]), end - 1)]
    counts = run_lengths(seen.chain[own])
    fits = (end - first == np.repeat(counts, counts)) & (_overlap(seen, nth, own) >= -skew)
    return np.where(np.isin(seen.chain[own], seen.chain[own[~fits]]), _NONE, nth)


def _with_same_id(seen: Observations, among: Array, own: Array) -> Array:
    by_id = among[np.argsort(seen.flow_id[among], kind="stable")]
    found = by_id[np.searchsorted(seen.flow_id[by_id], seen.flow_id[own]) % len(by_id)]
    return np.where(seen.flow_id[found] == seen.flow_id[own], found, _NONE)


def _overlap(seen: Observations, one: Array, other: Array) -> Array:
    """The time that two share. If negative, it is the gap between them."""
    end, start = np.minimum(seen.end[one], seen.end[other]), seen.start[one]
    shared = end - np.maximum(start, seen.start[other])
    return np.where(seen.chain[one] == seen.chain[other], shared, -np.inf)


def _places_in_runs(values: Array) -> Array:
    places: Array = np.arange(len(values)) - np.repeat(run_starts(values), run_lengths(values))
    return places
