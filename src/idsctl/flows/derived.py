"""Columns that follow from others, worked out alike for every source that has those others."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.flows.columns import TCP_FLAGS
from idsctl.flows.origin import Profile

_SIDES = ("fwd", "bwd")
_TIMES = ("gap_", "fwd_gap_", "bwd_gap_", "fwd_duration", "bwd_duration", "idle_", "active_")


def ratio(amount: Array, per: Array) -> Array:
    """Divide, giving 0 where there is nothing to divide by. A missing value stays missing."""
    result: Array = np.divide(amount, per, out=np.zeros(len(amount)), where=~(per <= 0))
    return result


def _pooled_minimum(fwd_count: Array, fwd: Array, bwd_count: Array, bwd: Array) -> Array:
    return np.minimum(np.where(fwd_count, fwd, bwd), np.where(bwd_count, bwd, fwd))


def _pooled_deviation(*sides: Array) -> Array:
    """Pool the two sides' counts, means and deviations, by Chan's formula."""
    n, mean, deviation, other_n, other_mean, other_deviation = sides
    within = np.maximum(n - 1, 0) * deviation**2 + np.maximum(other_n - 1, 0) * other_deviation**2
    between = (mean - other_mean) ** 2 * n * ratio(other_n, n + other_n)
    pooled: Array = np.sqrt(ratio(within + between, n + other_n - 1))
    return pooled


def _flag_byte(*counts: Array) -> Array:
    """Make a byte of flags from the counts of the first few of `TCP_FLAGS`."""
    flags: Array = np.sum([(count > 0) << bit for bit, count in enumerate(counts)], axis=0)
    return flags


def _each_side(*names: str) -> tuple[str, ...]:
    return tuple(f"{side}_{name}" for side in _SIDES for name in names)


class _Formula(NamedTuple):
    compute: Callable[..., Array]
    inputs: tuple[str, ...]


_FORMULAS = {
    **{
        f"total_{name}": _Formula(np.add, _each_side(name))
        for name in ("packets", "bytes", "payload_bytes", "fin", "syn", "ack")
    },
    **{
        f"{side}_payload_mean": _Formula(ratio, (f"{side}_payload_bytes", f"{side}_packets"))
        for side in _SIDES
    },
    **{f"{side}_packet_rate": _Formula(ratio, (f"{side}_packets", "duration")) for side in _SIDES},
    **{
        f"{side}_{name}": _Formula(_flag_byte, tuple(f"{side}_{flag}" for flag in flags))
        for name, flags in (("control_flags", ("fin", "syn", "rst")), ("flags", TCP_FLAGS))
        for side in _SIDES
    },
    "payload_min": _Formula(_pooled_minimum, _each_side("packets", "payload_min")),
    "payload_max": _Formula(np.maximum, _each_side("payload_max")),
    "payload_mean": _Formula(ratio, ("total_payload_bytes", "total_packets")),
    "payload_std": _Formula(
        _pooled_deviation, _each_side("packets", "payload_mean", "payload_std")
    ),
    "packet_rate": _Formula(ratio, ("total_packets", "duration")),
    "byte_rate": _Formula(ratio, ("total_bytes", "duration")),
    "payload_rate": _Formula(ratio, ("total_payload_bytes", "duration")),
}
"""Each comes after those that it needs."""


def derivable(given: Collection[str]) -> Iterator[str]:
    """Yield the names of the columns that follow from those given, in the order to compute them."""
    known = set(given)
    for name, formula in _FORMULAS.items():
        if name not in known and known.issuperset(formula.inputs):
            known.add(name)
            yield name


def complete(given: dict[str, Array], profile: Profile | None) -> dict[str, Array]:
    """Return the columns with all that follow from them. NaN stands for a missing value."""
    columns = dict(given)
    with np.errstate(all="ignore"):  # A table may hold infinities.
        for name in derivable(given):
            compute, inputs = _FORMULAS[name]
            columns[name] = compute(*(columns[each] for each in inputs))
    if profile == Profile.CIC_LEGACY:
        columns |= {
            name: _round_like_cic(columns[name]) for name in columns if name.startswith(_TIMES)
        }
    return columns


def _round_like_cic(seconds: Array) -> Array:
    """Some days of CIC-IDS-2017 have three digits only from 10 s up, which gives away the label."""
    rounded, long = np.array(seconds), np.flatnonzero(seconds >= 10)
    rounded[long] = np.where(rounded[long] < 100, rounded[long].round(1), rounded[long].round())
    return rounded
