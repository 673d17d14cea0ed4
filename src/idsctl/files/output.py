"""Where a command's result goes: a file that is replaced whole or not at all, or a stream.

A new file's permissions let nobody read what its inputs kept from them.
"""

import errno
import fcntl
import io
import os
import secrets
import shutil
import stat
import sys
import tempfile
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from idsctl.errors import IdsctlError, UsageError
from idsctl.files.input import STDIN, TemporaryInput

STDOUT = "-"
LOCK, UNDELIVERED = ".{}.lock", ".{}.undelivered"
"""The names of a state's lock, and of a finished output that waits for its own name."""
PRIVATE = 0o600
_FOR_GROUP, _FOR_OTHERS = 0o060, 0o006
_DRAFT, _SCRATCH = ".idsctl-{}.tmp", ".parts"


class Output:
    """A destination, checked when it is named so that no long job ends in a refusal."""

    def __init__(self, target: str, inputs: Iterable[str | Path | None] = ()) -> None:
        """It may not be one of the inputs, and if it is new it is no more readable than they."""
        self._inputs = [*filter(None, inputs)]
        self.backup: Path | None = None
        """The name under which the file that was replaced has been kept, if it has."""
        self.is_stdout = target == STDOUT
        self.name = "stdout" if self.is_stdout else target
        # Through a symbolic link, it is the file pointed to that is replaced.
        self.path = Path(target).resolve()
        self._is_device = Path(target).exists() and not Path(target).is_file()
        if self.is_stdout:
            return
        if self.path.is_dir():
            raise UsageError(f"{target}: this is a directory; give -o the name of a file")
        if self.path.is_file() and any(map(self._is, self._inputs)):
            raise UsageError(f"{target}: this is one of the inputs; give -o another name")
        if not self._is_device and not os.access(self.path.parent, os.W_OK):
            raise IdsctlError(f"{target}: its directory does not exist or cannot be written to")

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Yield the stream to write. A file takes the destination's name only on success."""
        try:
            if self.is_stdout:
                yield from _whole_writes(sys.stdout.buffer)
            elif self._is_device:  # A rename would replace /dev/null or a named pipe with a file.
                with Path(self.name).open("wb") as stream:
                    yield stream
            else:
                yield from self._replace()
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise IdsctlError(f"{self.name}: not written: {error.strerror}") from error
            raise

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a hidden directory beside a file, or else in the working directory."""
        is_file = not (self.is_stdout or self._is_device)
        with _drafting(self.path.parent if is_file else Path.cwd(), PRIVATE) as (draft, stream):
            os.write(stream.fileno(), b"\n")  # An empty draft may not be locked yet, and is spared.
            (directory := draft.with_suffix(_SCRATCH)).mkdir()
            # Workers may be another user's. Nobody else can list the parts, or guess their names.
            directory.chmod(draft.parent.stat().st_mode & ~(stat.S_IRGRP | stat.S_IROTH))
            yield directory

    def backup_name(self) -> Path | None:
        """Asked before a file is replaced. A subclass may refuse, or give a name to keep it as."""
        return None

    def _replace(self) -> Iterator[BinaryIO]:
        directory, exists = self.path.parent, self.path.exists() and not self.backup_name()
        mode = PRIVATE if exists else creation_mode(self._inputs, directory)
        with _drafting(directory, mode) as (draft, stream):
            if exists:
                shutil.copymode(self.path, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if backup := self.backup_name():  # Again, since another run may have taken the name.
                rename(self.path, backup)
                self.backup = backup
            rename(draft, self.path)

    def _is(self, source: str | Path) -> bool:
        if source == "-":  # Standard input may be this very file, redirected.
            return os.path.samestat(os.fstat(sys.stdin.fileno()), self.path.stat())
        return Path(source).exists() and self.path.samefile(source)


class TemporaryOutput(Output):
    """A temporary file without a name, for a result that is to be read straight back."""

    def __init__(self) -> None:
        super().__init__(os.devnull)
        self.name = "the temporary file"
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Yield the stream to write."""
        yield self.file

    def reopened(self) -> TemporaryInput:
        """Return what has been written, as an input."""
        self.file.flush()
        return TemporaryInput(io.FileIO(os.dup(self.file.fileno())), self.name)


def _whole_writes(stream: Any) -> Iterator[BinaryIO]:
    """Under PYTHONUNBUFFERED stdout is raw, and a signal would leave a write half done."""
    if isinstance(stream, io.RawIOBase):
        stream = open(stream.fileno(), "wb", closefd=False)  # noqa: SIM115
    yield stream
    stream.flush()


def rename(old: Path, new: Path) -> None:
    """Rename a file in a way that outlasts a power cut, if the file system can promise that."""
    old.replace(new)
    with suppress(OSError):
        directory = os.open(new.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


def is_working_file(path: Path) -> bool:
    """Whether a path is one of the hidden files that idsctl keeps beside its outputs."""
    patterns = _DRAFT, _DRAFT.replace(".tmp", _SCRATCH), LOCK, UNDELIVERED
    return any(path.match(pattern.format("*")) for pattern in patterns)


def remove_abandoned_drafts(directory: Path) -> None:
    """Remove the drafts of runs that were killed outright, which nobody holds a lock on."""
    for draft in directory.glob(_DRAFT.format("*")):
        with suppress(OSError), draft.open("r+b", buffering=0) as stream:
            found = draft.stat()
            if found.st_size or found.st_mtime < time.time() - 60:  # Or else not yet locked.
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(draft)


@contextmanager
def _drafting(directory: Path, mode: int) -> Iterator[tuple[Path, BinaryIO]]:
    remove_abandoned_drafts(directory)
    draft = directory / _DRAFT.format(secrets.token_hex(6))
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as stream:
            with suppress(OSError):  # Where there are no locks, no draft is removed either.
                fcntl.flock(stream, fcntl.LOCK_EX)
            yield draft, stream
    finally:
        _remove(draft)


def _remove(draft: Path) -> None:
    shutil.rmtree(draft.with_suffix(_SCRATCH), ignore_errors=True)
    if not draft.with_suffix(_SCRATCH).exists():  # Else a worker is at it, and a later run tries.
        draft.unlink(missing_ok=True)


def creation_mode(inputs: Iterable[str | Path], directory: Path) -> int:
    """Return the mode for a file made of these inputs in this directory, before the umask."""
    place = directory.stat()
    group = place.st_gid if place.st_mode & stat.S_ISGID else os.getegid()
    mode, parents = PRIVATE | _FOR_GROUP | _FOR_OTHERS, set[Path]()
    for source in inputs:
        with suppress(OSError):  # What cannot be found is not read either.
            found = os.fstat(sys.stdin.fileno()) if source == STDIN else Path(source).stat()
            mode &= _granted(found, stat.S_IRGRP, stat.S_IROTH, group)
            parents.update(Path(source).resolve().parents if source != STDIN else ())
    # A directory above both the input and the output guards the one as it does the other.
    for parent in parents - {directory, *directory.parents}:
        with suppress(OSError):
            mode &= _granted(parent.stat(), stat.S_IXGRP, stat.S_IXOTH, group)
    return mode


def _granted(found: os.stat_result, to_group: int, to_others: int, group: int) -> int:
    """The most that an output may allow, given the bits that let people at one input."""
    if found.st_mode & to_group and found.st_mode & to_others:
        return PRIVATE | _FOR_GROUP | _FOR_OTHERS
    return PRIVATE | (_FOR_GROUP if found.st_mode & to_group and found.st_gid == group else 0)
