"""What the walkers of both containers share.

A walker takes whole records from `data[at:end]` and says where it stopped and why. No length from
the file is used before it is checked, because compiled code has no other bounds check.
"""

from enum import IntEnum
from typing import Protocol

from idsctl._internal.arrays import Array
from idsctl._internal.jit import Record, byte, inline

LARGEST_PACKET = 1 << 21
LARGEST_BLOCK = 1 << 26
"""pcapng blocks that hold no packet can be long: a day's TLS secrets, say."""


class Stop(IntEnum):
    """Why a walker returned."""

    NEEDS_BYTES = 0
    MORE_TO_DO = 1
    DAMAGED = 2
    AT_DESCRIPTION = 3


class Container(Protocol):
    def walk(self, data: Array, at: int, end: int, frames: Array) -> tuple[int, int, Stop]:
        """Fill `frames`; return their number, the first byte not consumed, and the reason."""

    def is_plausible_start(self, rest: memoryview) -> bool:
        """Whether the unfinished record that ends a file was cut off, or has a damaged length."""


@inline
def word(data: Array, at: int, big_endian: bool) -> int:
    a, b, c, d = byte(data, at), byte(data, at + 1), byte(data, at + 2), byte(data, at + 3)
    return a << 24 | b << 16 | c << 8 | d if big_endian else d << 24 | c << 16 | b << 8 | a


@inline
def place(frame: Record, start: int, captured: int, wire_bytes: int, link: int) -> None:
    frame.start = start
    frame.end = start + captured
    frame.wire_bytes = max(wire_bytes, captured)
    frame.link = link
