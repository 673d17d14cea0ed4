"""The meter's clock, which follows capture time forwards and never steps back with it."""

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import Record, inline, record
from idsctl.readers.capture.meter.expiry import LONGEST_FLOW

_PACKETS_TO_TURN_BACK = 10_000

CLOCK = record(
    packets=np.int64,
    previous=np.int64,  # The time of the packet before.
    latest=np.int64,  # The latest capture time that is believed.
    in_step=np.int64,  # The number of the last packet that was not far behind it.
    now=np.int64,
)


def are_in_range(times: Array) -> bool:
    """As those of any capture are, which keeps their sums and differences within 64 bits. A clock
    that overflowed would never finish a sweep."""
    return bool(((times >= 0) & (times < 1 << 62)).all())


@inline
def advance(clock: Record, time: int) -> None:
    """Follow only times that two packets in a row have reached, so one wild time ends no flow.

    A packet that meets a full batch comes here twice, so the second call must change nothing.
    """
    if not clock.packets:
        clock.latest = time
    agreed = min(time, clock.previous)
    if agreed > clock.latest:
        clock.now += min(agreed - clock.latest, LONGEST_FLOW)
        clock.latest = agreed
    if clock.packets - clock.in_step > _PACKETS_TO_TURN_BACK and _is_behind(clock, time):
        clock.latest = time  # Captures joined end to end, the later one first.
    if not _is_behind(clock, time):
        clock.in_step = clock.packets


@inline
def count_packet(clock: Record, time: int) -> None:
    clock.previous = time
    clock.packets += 1


@inline
def _is_behind(clock: Record, time: int) -> bool:
    return bool(time < clock.latest - LONGEST_FLOW)
