"""Where a command's result goes: a file that is replaced whole or not at all, or a stream."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from idsctl.errors import IdsctlError, UsageError

STDOUT = "-"


class Output:
    """A destination, checked when it is named so that no long job ends in a refusal."""

    def __init__(self, target: str, inputs: Iterable[str | Path | None] = ()) -> None:
        self.is_stdout = target == STDOUT
        self.name = "stdout" if self.is_stdout else target
        # Through a symbolic link, it is the file pointed to that is replaced.
        self.path = Path(target).resolve()
        self._is_device = Path(target).exists() and not Path(target).is_file()
        if self.is_stdout:
            return
        if self.path.is_dir():
            raise UsageError(f"{target}: this is a directory; give -o the name of a file")
        if self.path.is_file() and any(map(self._is, filter(None, inputs))):
            raise UsageError(f"{target}: this is one of the inputs; give -o another name")
        if not self._is_device and not os.access(self.path.parent, os.W_OK):
            raise IdsctlError(f"{target}: its directory does not exist or cannot be written to")

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Yield the stream to write. A file takes the destination's name only on success."""
        if self.is_stdout:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif self._is_device:  # A rename would replace /dev/null or a named pipe with a file.
            with Path(self.name).open("wb") as stream:
                yield stream
        else:
            yield from self._replace()

    def _replace(self) -> Iterator[BinaryIO]:
        draft = self.path.with_name(f".idsctl-{secrets.token_hex(6)}.tmp")
        try:
            with draft.open("xb") as stream:
                if self.path.exists():
                    shutil.copymode(self.path, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(self.path)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise IdsctlError(f"{self.name}: not written: {error.strerror}") from error
            raise
        finally:
            draft.unlink(missing_ok=True)

    def _is(self, source: str | Path) -> bool:
        if source == "-":  # Standard input may be this very file, redirected.
            return os.path.samestat(os.fstat(sys.stdin.fileno()), self.path.stat())
        return Path(source).exists() and self.path.samefile(source)
