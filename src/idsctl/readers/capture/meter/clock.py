"""The meter's clock, which follows capture time forwards and never steps back with it."""

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import Record, inline, record
from idsctl.readers.capture.meter.expiry import ACTIVE_TIMEOUT

_PACKETS_BEFORE_REWIND = 10_000

CLOCK = record(
    packets=np.int64,
    previous=np.int64,  # The time of the packet before.
    latest=np.int64,  # The latest capture time that two packets have confirmed.
    in_step=np.int64,  # The number of the last packet that was not far behind it.
    now=np.int64,  # The monotonic time that drives the timers.
)


def are_in_range(times: Array) -> bool:
    """Whether times are in the range of any capture's, which keeps their sums and differences
    within 64 bits. A clock that overflowed would never finish a sweep."""
    return bool(((times >= 0) & (times < 1 << 62)).all())


@inline
def advance(clock: Record, time: int) -> None:
    """Advance the clock to a time that two packets in a row have reached, so that one outlier ends
    no flow.

    A packet that meets a full batch comes here twice, so the second call must change nothing.
    """
    if not clock.packets:
        clock.latest = time
    confirmed = min(time, clock.previous)
    if confirmed > clock.latest:
        clock.now += min(confirmed - clock.latest, ACTIVE_TIMEOUT)
        clock.latest = confirmed
    if clock.packets - clock.in_step > _PACKETS_BEFORE_REWIND and _is_behind(clock, time):
        clock.latest = time  # Captures joined end to end, the later one first.
    if not _is_behind(clock, time):
        clock.in_step = clock.packets


@inline
def count_packet(clock: Record, time: int) -> None:
    """Record that a packet with this time has been metered."""
    clock.previous = time
    clock.packets += 1


@inline
def _is_behind(clock: Record, time: int) -> bool:
    return bool(time < clock.latest - ACTIVE_TIMEOUT)
