"""pcap: a file header, and then a record for each frame."""

import struct

from idsctl._internal.arrays import Array
from idsctl._internal.jit import kernel
from idsctl.readers.capture.container import LARGEST_PACKET, Stop, place, word
from idsctl.readers.capture.magic import PCAP_VARIANTS
from idsctl.readers.capture.records import SECOND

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
        if word(data, at, False) in _MAGICS and word(data, at + 4, False) in _VERSIONS:
            return count, at, Stop.AT_DESCRIPTION
        seconds, fraction = word(data, at, big_endian), word(data, at + 4, big_endian) * tick
        captured = word(data, at + 8, big_endian)
        wire_bytes = word(data, at + 12, big_endian)
        # Some writers leave link headers of their own out of the length on the wire.
        if captured > min(wire_bytes + 256, LARGEST_PACKET) or not (captured or wire_bytes):
            return count, at, Stop.DAMAGED
        if end - at < header + captured:
            return count, at, Stop.NEEDS_BYTES
        frames[count].time = seconds * SECOND + fraction
        place(frames[count], at + header, captured, wire_bytes, link)
        at += header + captured
    return len(frames), at, Stop.MORE_TO_DO
