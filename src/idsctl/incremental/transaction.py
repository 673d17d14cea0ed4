"""Committing an incremental run's output and state exactly once.

Output and state cannot be replaced in one step. So the output is first written whole under a hidden
name, then the state records it, and then it is given its name. Whenever a run is killed, the next
either finds the work unrecorded and does it again, or finds it recorded and gives the name.
"""

import fcntl
import secrets
import time
from pathlib import Path
from typing import Self

from idsctl.artifacts.detections import RUN, SERIES, TOKEN
from idsctl.errors import IdsctlError, UsageError
from idsctl.files.output import LOCK, PRIVATE, UNDELIVERED, Output, remove_abandoned_drafts, rename
from idsctl.incremental.new_files import NewFiles
from idsctl.incremental.state import PendingCommit, State, check_checkpoint, read_state, write_state


class BusyError(IdsctlError):
    """Another run has the state."""

    def __init__(self, state: Path, seconds: float) -> None:
        super().__init__(f"{state}: in use by a run that began {seconds:,.0f} s ago")
        self.seconds = seconds


class StateTransaction:
    """Holds the lock on a state while one run reads, writes and commits."""

    def __init__(self, state: str, directory: str) -> None:
        if Path(state).is_dir():
            raise UsageError(f"{state}: this is a directory; give --state the name of a file")
        self._path, self._directory = Output(state).path, Path(directory)
        if self._directory.exists() and not self._directory.is_dir():
            raise UsageError(f"{directory}: this is a file; with --state, give -o a directory")
        self._token = secrets.token_hex(4)
        self.recovered: PendingCommit | None = None
        """The output of a run that was killed before it could name it."""

    def __enter__(self) -> Self:
        """Raises BusyError."""
        lock = self._path.with_name(LOCK.format(self._path.name))
        self._lock = lock.open("ab")
        try:
            self._take_over(lock)
        except BaseException:
            self._lock.close()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.close()

    def new_files(self, inputs: list[str], model: str, labels: Path | None) -> NewFiles:
        """Find the files among the inputs that this run has to read."""
        own = [
            Path(each).resolve() for each in (self._path, self._directory, model, labels) if each
        ]
        if clash := [each for each in inputs if any(map(Path(each).resolve().is_relative_to, own))]:
            raise UsageError(f"{clash[0]}: give --state and -o places apart from the input")
        return NewFiles(inputs, self.state, own, Path(model))

    def check_checkpoint(self) -> None:
        """Refuse the state if the readers' part of it is damaged."""
        check_checkpoint(self._path, self.state.carry)

    def draft(self, new: NewFiles, *others: str | Path | None) -> Output:
        """Return the hidden output of this run, which is no more readable than any input."""
        # Open flows may have come from any of the files. With none left, the state has them.
        inputs = [*(new.present or [self._path]), *others]
        draft = Output(str(self._hidden(self._directory, self.state.runs + 1)), inputs)
        draft.path.unlink(missing_ok=True)  # A killed run may have left one.
        draft.name = str(self._directory)
        return draft

    @property
    def settings(self) -> dict[str, object]:
        """The series and the number of this run, for the output's provenance."""
        return {SERIES: self.state.series, RUN: self.state.runs + 1, TOKEN: self._token}

    def commit(self, new: NewFiles, attacks: int) -> str:
        """Record the files as handled, and return the name that the draft is given."""
        stamp = time.strftime("%Y-%m-%dT%H%M%SZ", time.gmtime())
        self.state.runs += 1
        output = self._directory / f"{stamp}-{self.state.runs:06}-{self._token}.detections.parquet"
        self.state.delivery = PendingCommit(str(output.absolute()), attacks)
        self.record(new)
        rename(self._hidden(self._directory, self.state.runs), output)
        return str(output)

    def record(self, new: NewFiles) -> None:
        """Write the state, with the new files recorded as read."""
        self.state.handled, self.state.waiting = new.handled(), new.waiting
        write_state(self._path, self.state)

    def _take_over(self, lock: Path) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise BusyError(self._path, time.time() - lock.stat().st_mtime) from error
        lock.touch()
        self._directory.mkdir(exist_ok=True)
        remove_abandoned_drafts(self._directory)
        if self._path.exists() and self._path.stat().st_size:
            self.state = read_state(self._path)
        else:  # Written at once, so that the series which names a draft is never forgotten.
            self.state = State()
            self._path.touch(PRIVATE)  # It holds flows, and nobody else has a use for it.
            write_state(self._path, self.state)
        if delivery := self.state.delivery:
            output = Path(delivery.path)
            if (hidden := self._hidden(output.parent, self.state.runs)).exists():
                rename(hidden, output)
                self.recovered = delivery

    def _hidden(self, directory: Path, run: int) -> Path:
        return directory / UNDELIVERED.format(f"{self.state.series}-{run}")
