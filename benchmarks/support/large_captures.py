"""Large captures to time the meter on. They are written to files, and never sent."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from idsctl.diagnostics.stats import RunStats
from idsctl.files.input import InputFile
from idsctl.readers.capture.frames import FrameReader
from support.harness import DATA

ETHERNET = 1
EPOCH = 1_700_000_000
ADDRESS_BYTES = {b"\x08\x00": (27, 31), b"\x86\xdd": (27, 43)}
"""By ethertype, where a frame has a byte of its source's network and of its destination's."""


@dataclass(frozen=True)
class Records:
    """Frames in their container, as one array that is stamped anew for every copy."""

    header: bytes
    data: np.ndarray
    frames_at: np.ndarray
    is_pcapng: bool

    def stamp(self, micros: np.ndarray) -> None:
        words = np.divmod(EPOCH * 10**6 + micros, 1 << 32 if self.is_pcapng else 10**6)
        self.put(-16, np.column_stack(words).astype("<u4"))

    def put(self, at: int, values: np.ndarray) -> None:
        octets = values.view(np.uint8).reshape(len(self.frames_at), -1)
        self.data[self.frames_at[:, None] + at + np.arange(octets.shape[1])] = octets


def contain(frames: list[bytes], is_pcapng: bool) -> Records:
    def block(kind: int, body: bytes) -> bytes:
        body += bytes(-len(body) % 4)
        return struct.pack(f"<II{len(body)}sI", kind, len(body) + 12, body, len(body) + 12)

    records = [struct.pack("<8xII", len(frame), len(frame)) + frame for frame in frames]
    header = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 262_144, ETHERNET)
    if is_pcapng:
        records = [block(6, bytes(4) + record) for record in records]
        header = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
        header += block(1, struct.pack("<H2xI", ETHERNET, 262_144))
    frames_at = np.cumsum([28 if is_pcapng else 16, *map(len, records[:-1])])
    return Records(header, np.frombuffer(b"".join(records), np.uint8).copy(), frames_at, is_pcapng)


def real_frames() -> Iterator[bytes]:
    """Every Ethernet frame of the real traffic, less the one file that is a load test."""
    for path in sorted((DATA / "captures/traffic").iterdir()):
        if not path.name.startswith("many_echo"):
            for data, frames in FrameReader(InputFile(path), RunStats()):
                places = frames[frames["link"] == ETHERNET][["start", "end"]].tolist()
                yield from (data[start:end].tobytes() for start, end in places)


def write_real(path: str, packets: int, is_pcapng: bool = False, late: int = 0) -> int:
    """Repeat the real traffic under new addresses, at 10,000 packets a second, and return how
    many were written. `late` is in microseconds."""
    frames = list(real_frames())
    records = contain(frames, is_pcapng)
    addresses = [
        at + offset
        for at, frame in zip(records.frames_at, frames, strict=True)
        for offset in ADDRESS_BYTES.get(frame[12:14], ())
    ]
    with Path(path).open("wb") as file:
        file.write(records.header)
        for first in range(0, packets, len(frames)):
            records.stamp(late + 100 * (first + np.arange(len(frames))))
            records.data[addresses] += 1
            file.write(records.data)
    return first + len(frames)


def write_flood(path: str, packets: int, sources: int | None = None) -> None:
    """60-byte packets at a million a second: UDP from a few sources, or else SYNs from any."""
    protocol = 17 if sources else 6
    ip = struct.pack("!BxH4xBB6x4B", 0x45, 40, 64, protocol, 192, 0, 2, 1)
    transport = struct.pack("!HHH6xBBH", 40_000, 80, 20, 5 << 4, 2, 1024)
    frame = (bytes(12) + b"\x08\x00" + ip + transport).ljust(60, b"\0")
    records, random = contain([frame] * 100_000, is_pcapng=False), np.random.default_rng(0)
    with Path(path).open("wb") as file:
        file.write(records.header)
        for first in range(0, packets, 100_000):
            records.stamp(first + np.arange(100_000))
            records.put(26, random.integers(sources or 1 << 32, size=100_000).astype(">u4"))
            file.write(records.data)
