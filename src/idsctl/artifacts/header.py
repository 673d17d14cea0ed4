"""What every artifact says about itself: its kind, its format version and where it came from."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeVar

import msgspec

from idsctl import __version__
from idsctl.errors import DamageError, InputError

FORMAT_VERSION = 2

Shape = TypeVar("Shape")


class Kind(StrEnum):
    """The kinds of artifact."""

    FLOWS = "flows"
    FEATURES = "features"
    SUBNETS = "subnets"
    MODEL = "model"
    DETECTIONS = "detections"
    VERDICTS = "verdicts"
    STATE = "state"

    @property
    def command(self) -> str:
        """The command that writes this kind."""
        commands = ("prepare", "select", "partition", "train", "detect", "vote", "detect --state")
        return f"idsctl {dict(zip(Kind, commands, strict=True))[self]}"


@dataclass(frozen=True)
class Provenance:
    """What an artifact was made from, with which options and by which version."""

    inputs: list[str]
    settings: dict[str, Any] = field(default_factory=dict)
    idsctl: str = __version__


@dataclass(frozen=True)
class Header:
    """The part that every artifact has."""

    kind: Kind
    provenance: Provenance
    format_version: int = FORMAT_VERSION


def read_header(stored: dict[str, Any], name: str) -> Header:
    """Return a stored header, and refuse a format that is newer than this version."""
    version = stored.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise DamageError(
            f"{name}: written in format {version} by a newer idsctl, and this one "
            f"({__version__}) reads up to format {FORMAT_VERSION}; upgrade idsctl"
        )
    return from_builtins(stored, Header, name)


def wrong_kind(name: str, found: Kind | None, wanted: Kind) -> InputError:
    """Return the error for a file that is not the kind of artifact that is wanted."""
    what = f"this is a {found} artifact" if found else "this is not an idsctl artifact"
    return InputError(f"{name}: {what}, but a {wanted} artifact is needed, from `{wanted.command}`")


def to_builtins(value: object) -> Any:
    """Turn dataclasses into dicts, lists, strings, bytes and numbers."""
    return msgspec.to_builtins(value, builtin_types=(bytes,))


def from_builtins(stored: object, shape: type[Shape], name: str) -> Shape:
    """Undo `to_builtins`, checking every field: a file's contents are never taken on trust."""
    try:
        return msgspec.convert(stored, shape, builtin_types=(bytes,))
    except msgspec.ValidationError as error:
        raise DamageError(f"{name}: the artifact is damaged: {error}") from error
