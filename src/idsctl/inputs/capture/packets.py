"""Reading a capture chunk by chunk into packet records, with an account of every frame."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from idsctl.arrays import Array
from idsctl.artifacts.files import InputFile
from idsctl.artifacts.totals import Totals
from idsctl.errors import InputError
from idsctl.inputs.capture.containers import LARGEST_RECORD, Stop, container_for
from idsctl.inputs.capture.decoding import Outcome, decode
from idsctl.inputs.capture.records import FRAME, PACKET

CHUNK_BYTES = 1 << 19
"""Small enough to be still in the processor's cache when it is decoded."""
_COMPRESSED_CHUNK_BYTES = 1 << 16
"""A chunk in which decompression fails is lost whole."""
_BATCH_PACKETS = 1 << 15

_ORDINARY = {
    Outcome.NOT_IP: "not IP",
    Outcome.CUT_SHORT: "headers not captured",
    Outcome.MALFORMED: "malformed IP header",
    Outcome.LATER_FRAGMENT: "IP fragment after the first",
}
_UNSUPPORTED = {Outcome.MPLS: "MPLS", Outcome.PPPOE: "PPPoE"}
_LINK_NAMES = {
    0: "BSD loopback",
    9: "PPP",
    105: "802.11",
    127: "802.11 with radiotap",
    195: "802.15.4",
    230: "802.15.4",
    239: "NFLOG",
    253: "netlink",
}


class PacketReader:
    def __init__(self, file: InputFile, totals: Totals, chunk_bytes: int = CHUNK_BYTES) -> None:
        self._file = file
        self._totals = totals
        self._chunk_bytes = _COMPRESSED_CHUNK_BYTES if file.compressed else chunk_bytes
        self._unsupported: Counter[str] = Counter()
        self._seen = 0

    def __iter__(self) -> Iterator[Array]:
        """Yield full batches from a file, and from a pipe whatever has arrived."""
        packets, count = np.empty(2 * _BATCH_PACKETS, PACKET), 0
        with self._file.open() as stream:
            for data, frames in self._frames(stream):
                outcomes = np.empty(len(frames), np.uint8)
                decoded = decode(data, frames, packets[count:], outcomes)
                self._account(frames, outcomes, decoded)
                count += decoded
                if count >= _BATCH_PACKETS or self._file.path is None:
                    yield packets[:count]
                    packets, count = np.empty_like(packets), 0
        yield packets[:count]

        for link, lost in self._unsupported.items():
            self._totals.skip(f"unsupported link: {link}", lost)
            self._totals.damage.append(
                f"{self._file.name}: {link} is not decoded, and holds {lost:,} of the packets"
            )

    def _frames(self, stream: Any) -> Iterator[tuple[Array, Array]]:
        """Yield a buffer and the frames in it. Both are overwritten by the next step."""
        container = container_for(self._file.head)
        data = np.empty(LARGEST_RECORD + self._chunk_bytes, np.uint8)
        frames = np.empty(_BATCH_PACKETS, FRAME)
        end = offset = 0
        while True:
            try:
                arrived = stream.readinto(data.data[end : end + self._chunk_bytes])
            except OSError as error:
                return self._lose_rest(offset, str(error))
            if not arrived:
                break
            at, end, stop = 0, end + arrived, Stop.MORE_TO_DO
            while stop == Stop.MORE_TO_DO:
                count, at, stop = container.walk(data, at, end, frames)
                yield data, frames[:count]
            if stop == Stop.DAMAGED:
                return self._lose_rest(offset + at, "a record has an impossible length or header")
            data[: end - at] = data[at:end]
            end, offset = end - at, offset + at

        if not offset:
            raise InputError(f"{self._file.name}: the capture is cut off inside its file header")
        if end:  # As a killed tcpdump leaves it.
            self._totals.notes.append(f"{self._file.name}: cut off in its last packet")

    def _account(self, frames: Array, outcomes: Array, decoded: int) -> None:
        self._seen += len(frames)
        self._totals.packets += len(frames)
        self._totals.packets_metered += decoded
        if decoded == len(frames):
            return
        counts = np.bincount(outcomes, minlength=len(Outcome)).tolist()
        for outcome, reason in _ORDINARY.items():
            self._totals.skip(reason, counts[outcome])
        self._unsupported += {name: counts[outcome] for outcome, name in _UNSUPPORTED.items()}
        if counts[Outcome.UNSUPPORTED_LINK]:
            links = frames["link"][outcomes == Outcome.UNSUPPORTED_LINK]
            for link, count in zip(*np.unique(links, return_counts=True), strict=True):
                self._unsupported[_LINK_NAMES.get(link, f"link type {link}")] += int(count)

    def _lose_rest(self, offset: int, cause: str) -> None:
        self._totals.damage.append(
            f"{self._file.name}: damaged at byte {offset:,}, after packet {self._seen:,} "
            f"({cause}); the rest was not read"
        )
