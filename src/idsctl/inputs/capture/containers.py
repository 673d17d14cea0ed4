"""pcap and pcapng: finding the frames in a stream of bytes.

A walker takes whole records from `data[at:end]` and says where it stopped and why. No length from
the file is used before it is checked, because compiled code has no other bounds check.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Protocol

import numpy as np

from idsctl.arrays import Array
from idsctl.compiled import Record, byte, kernel, record, step
from idsctl.inputs.capture.magic import PCAP_VARIANTS, SECTION_BLOCK
from idsctl.inputs.capture.records import SECOND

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


@step
def _u32(data: Array, at: int, big_endian: bool) -> int:
    a, b, c, d = byte(data, at), byte(data, at + 1), byte(data, at + 2), byte(data, at + 3)
    return a << 24 | b << 16 | c << 8 | d if big_endian else d << 24 | c << 16 | b << 8 | a


@step
def _place(frame: Record, start: int, captured: int, wire_bytes: int, link: int) -> None:
    frame.start = start
    frame.end = start + captured
    frame.wire_bytes = max(wire_bytes, captured)
    frame.link = link


# pcap

_FILE_HEADER_BYTES = 24
_MAGICS = (*PCAP_VARIANTS, *(int.from_bytes(each.to_bytes(4), "little") for each in PCAP_VARIANTS))
_VERSIONS = (0x0004_0002, 0x0400_0200)
"""2.4 in either byte order. Without it, a magic number may just as well be a time."""


class Pcap:
    """`cat` can join pcap files, so a file header may stand wherever a record may."""

    def __init__(self) -> None:
        self._order = "<"
        self._snap_length = 0
        self._form: tuple[bool, int, int, int] | None = None

    def walk(self, data: Array, at: int, end: int, frames: Array) -> tuple[int, int, Stop]:
        count, stop = 0, Stop.AT_DESCRIPTION
        if self._form:
            count, at, stop = _walk_pcap(data, at, end, frames, self._form)
        if stop != Stop.AT_DESCRIPTION:
            return count, at, stop
        if end - at < _FILE_HEADER_BYTES:
            return count, at, Stop.NEEDS_BYTES
        self._describe(data.data[at:end])
        return count, at + _FILE_HEADER_BYTES, Stop.MORE_TO_DO

    def is_plausible_start(self, rest: memoryview) -> bool:
        if len(rest) < 12:
            return True
        return bool(struct.unpack_from(f"{self._order}I", rest, 8)[0] <= self._snap_length)

    def _describe(self, header: memoryview) -> None:
        self._order = ">" if int.from_bytes(header[:4]) in PCAP_VARIANTS else "<"
        magic, snap_length, link = struct.unpack_from(f"{self._order}I12xII", header)
        self._snap_length = snap_length or LARGEST_PACKET
        link &= 0xFFFF  # The upper bits describe checksums.
        self._form = (self._order == ">", *PCAP_VARIANTS[magic], link)


@kernel
def _walk_pcap(
    data: Array, at: int, end: int, frames: Array, form: tuple[bool, int, int, int]
) -> tuple[int, int, Stop]:
    big_endian, tick, header, link = form
    for count in range(len(frames)):
        if end - at < header:
            return count, at, Stop.NEEDS_BYTES
        if _u32(data, at, False) in _MAGICS and _u32(data, at + 4, False) in _VERSIONS:
            return count, at, Stop.AT_DESCRIPTION
        seconds, fraction = _u32(data, at, big_endian), _u32(data, at + 4, big_endian) * tick
        captured = _u32(data, at + 8, big_endian)
        wire_bytes = _u32(data, at + 12, big_endian)
        # Some writers leave link headers of their own out of the length on the wire.
        if captured > min(wire_bytes + 256, LARGEST_PACKET) or not (captured or wire_bytes):
            return count, at, Stop.DAMAGED
        if end - at < header + captured:
            return count, at, Stop.NEEDS_BYTES
        frames[count].time = seconds * SECOND + fraction
        _place(frames[count], at + header, captured, wire_bytes, link)
        at += header + captured
    return len(frames), at, Stop.MORE_TO_DO


# pcapng

_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _ENHANCED_PACKET = 1, 2, 3, 6
_PACKET_BLOCKS = (_OLD_PACKET, _SIMPLE_PACKET, _ENHANCED_PACKET)
_USUAL_OVERHEAD = 1024
"""More than a block holds beside its packet, comments apart."""
_BYTE_ORDER_MARK = 0x1A2B3C4D
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14
_LAST_SECOND = 1 << 32
"""As in pcap. It keeps the difference between any two times within 64 bits."""
_MOST_INTERFACES = 4096

_INTERFACE_RECORD = record(
    link=np.uint16, snap_length=np.int64, ticks_per_second=np.int64, offset=np.int64
)


class Pcapng:
    """Packet blocks are walked in compiled code; the few that describe them are parsed here."""

    def __init__(self) -> None:
        self._order = "<"
        self._interfaces = np.zeros(_MOST_INTERFACES, _INTERFACE_RECORD)
        self._described = 0
        self._time = 0

    def walk(self, data: Array, at: int, end: int, frames: Array) -> tuple[int, int, Stop]:
        interfaces = self._interfaces[: self._described]
        count, at, stop = _walk_pcapng(
            data, at, end, frames, interfaces, self._order == ">", self._time
        )
        if count:
            self._time = int(frames[count - 1]["time"])
        if stop != Stop.AT_DESCRIPTION:
            return count, at, stop
        try:
            return count, at + self._describe(data.data[at:end]), Stop.MORE_TO_DO
        except (struct.error, IndexError, OverflowError):
            return count, at, Stop.DAMAGED

    def is_plausible_start(self, rest: memoryview) -> bool:
        if len(rest) <= _USUAL_OVERHEAD:
            return True
        kind, simple, timed = struct.unpack_from(f"{self._order}I4xI8xI", rest)
        packet = simple if kind == _SIMPLE_PACKET else timed if kind in _PACKET_BLOCKS else 0
        return bool(len(rest) <= packet + _USUAL_OVERHEAD)

    def _describe(self, block: memoryview) -> int:
        """Take in a section or interface block, and return its length."""
        is_section = int.from_bytes(block[:4]) == SECTION_BLOCK
        if is_section:
            self._order = ">" if int.from_bytes(block[8:12]) == _BYTE_ORDER_MARK else "<"
            self._described = 0
        length: int = struct.unpack_from(f"{self._order}I", block, 4)[0]
        if not is_section:
            self._interfaces[self._described] = _interface(block[8 : length - 4], self._order)
            self._described += 1
        return length


def _interface(body: memoryview, order: str) -> tuple[int, int, int, int]:
    link, snap_length = struct.unpack_from(f"{order}H2xI", body)
    options = dict(_options(body[8:], order))
    resolution = options.get(_RESOLUTION_OPTION, b"\x06")[0]
    ticks_per_second = 2 ** (resolution & 0x7F) if resolution & 0x80 else 10**resolution
    (offset,) = struct.unpack(f"{order}q", options.get(_OFFSET_OPTION, bytes(8)))
    return link, snap_length or LARGEST_PACKET, ticks_per_second, offset


def _options(rest: memoryview, order: str) -> Iterator[tuple[int, bytes]]:
    while len(rest) >= 4:
        code, length = struct.unpack_from(f"{order}HH", rest)
        yield code, bytes(rest[4 : 4 + length])
        rest = rest[4 + length + -length % 4 :]


@kernel
def _walk_pcapng(
    data: Array, at: int, end: int, frames: Array, interfaces: Array, big_endian: bool, time: int
) -> tuple[int, int, Stop]:
    """`time` is that of the packet before, which a simple block takes for want of its own."""
    count = 0
    while count < len(frames):
        if end - at < 12:
            return count, at, Stop.NEEDS_BYTES
        kind = _u32(data, at, big_endian)
        if kind == SECTION_BLOCK:
            big_endian = _u32(data, at + 8, True) == _BYTE_ORDER_MARK
        length = _u32(data, at + 4, big_endian)
        longest = LARGEST_PACKET if kind in _PACKET_BLOCKS else LARGEST_BLOCK
        if not 12 <= length <= longest or length % 4:
            return count, at, Stop.DAMAGED
        if end - at < length:
            return count, at, Stop.NEEDS_BYTES
        if _u32(data, at + length - 4, big_endian) != length:
            return count, at, Stop.DAMAGED

        if kind in (SECTION_BLOCK, _INTERFACE):
            return count, at, Stop.AT_DESCRIPTION
        if kind in _PACKET_BLOCKS:
            frame = frames[count]
            frame.time = time
            if kind == _SIMPLE_PACKET:
                sound = _simple_block(data, at, length, big_endian, interfaces, frame)
            else:
                sound = _timed_block(data, at, length, big_endian, interfaces, frame)
            if not sound:
                return count, at, Stop.DAMAGED
            time = frame.time
            count += 1
        at += length
    return count, at, Stop.MORE_TO_DO


@step
def _timed_block(
    data: Array, at: int, length: int, big_endian: bool, interfaces: Array, frame: Record
) -> bool:
    if length < 32:
        return False
    index = _u32(data, at + 8, big_endian)
    if _u32(data, at, big_endian) == _OLD_PACKET:  # Half of this word is a count of drops.
        index = index >> 16 if big_endian else index & 0xFFFF
    captured = _u32(data, at + 20, big_endian)
    if index >= len(interfaces) or captured > length - 32:
        return False
    interface = interfaces[index]
    ticks = _u32(data, at + 12, big_endian) << 32 | _u32(data, at + 16, big_endian)
    seconds, fraction = divmod(ticks, interface.ticks_per_second)
    nanoseconds = int(fraction * (SECOND / interface.ticks_per_second))
    frame.time = min(max(interface.offset + seconds, 0), _LAST_SECOND) * SECOND + nanoseconds
    _place(frame, at + 28, captured, _u32(data, at + 24, big_endian), interface.link)
    return True


@step
def _simple_block(
    data: Array, at: int, length: int, big_endian: bool, interfaces: Array, frame: Record
) -> bool:
    if length < 16 or len(interfaces) == 0:
        return False
    wire_bytes = _u32(data, at + 8, big_endian)
    captured = min(wire_bytes, interfaces[0].snap_length, length - 16)
    _place(frame, at + 12, captured, wire_bytes, interfaces[0].link)
    return True


def container_for(head: bytes) -> Container:
    return Pcapng() if int.from_bytes(head[:4]) == SECTION_BLOCK else Pcap()
