"""The state file: gzip, for its checksum, around one MessagePack object."""

import gzip
import io
import secrets
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from idsctl.artifacts.header import Header, Kind, Provenance, read_header
from idsctl.artifacts.output import Output
from idsctl.errors import InputError
from idsctl.inputs.carry import Carry


@dataclass(frozen=True)
class Handled:
    """A file that has been read. It is known by its first bytes, whatever its name becomes."""

    path: str
    """As a URL, which can spell any name."""
    size: int
    modified: int
    known_by: int
    """So many bytes."""
    digest: int
    records: int
    model: int
    """When the model that it met had been written."""
    seen: float
    """When it was last in its place."""


@dataclass(frozen=True)
class Delivery:
    """An output that is complete, but may still be under its hidden name."""

    path: str
    attacks: int


@dataclass
class State:
    header: Header = field(default_factory=lambda: Header(Kind.STATE, Provenance([])))
    series: str = field(default_factory=lambda: secrets.token_hex(4))
    runs: int = 0
    handled: list[Handled] = field(default_factory=list)
    waiting: dict[str, float] = field(default_factory=dict)
    """The files that are still being written, and since when each has not been read."""
    carry: Carry = field(default_factory=Carry)
    delivery: Delivery | None = None


@dataclass(frozen=True)
class _Headed:
    header: dict[str, Any]


def read_state(path: Path) -> State:
    try:
        packed = gzip.decompress(path.read_bytes())
        read_header(msgspec.msgpack.decode(packed, type=_Headed).header, str(path))
        return msgspec.msgpack.decode(packed, type=State, dec_hook=_unpack)
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise InputError(
            f"{path}: not a state of `idsctl detect`, or damaged; "
            "name another file, or remove it to read all the input anew"
        ) from error


def write_state(path: Path, state: State) -> None:
    with Output(str(path)).open() as sink:
        sink.write(gzip.compress(msgspec.msgpack.encode(state, enc_hook=_pack), compresslevel=1))


def _pack(value: Any) -> bytes:
    """Arrays as .npy and batches as Arrow streams, both of which name their fields."""
    packed = io.BytesIO()
    if isinstance(value, np.ndarray):
        np.save(packed, value, allow_pickle=False)
    else:
        with pa.ipc.new_stream(packed, value.schema) as stream:
            stream.write_batch(value)
    return packed.getvalue()


def _unpack(kind: type, packed: bytes) -> Any:
    if kind is np.ndarray:
        return np.load(io.BytesIO(packed), allow_pickle=False)
    batch = pa.ipc.open_stream(packed).read_next_batch()
    batch.validate(full=True)
    return batch
