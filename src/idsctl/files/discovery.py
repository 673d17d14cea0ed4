"""From a command's arguments to its input files, with an account of those that are passed over."""

import errno
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from idsctl.diagnostics.stats import RunStats
from idsctl.errors import DamageError, InputError, UsageError, listing
from idsctl.files.input import STDIN, InputFile, shown_name
from idsctl.files.output import is_working_file


@dataclass
class Expansion:
    """What an argument stands for. A directory stands for the files below it, in order of name."""

    paths: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    """Names that begin with . or _, as drafts and job markers do."""
    empty: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    """Each with the cause."""

    def add_to(self, stats: RunStats) -> None:
        """Note in `stats` what was passed over."""
        kinds = {"for a name that begins with . or _": self.hidden, "as empty": self.empty}
        for reason, paths in kinds.items():
            if paths:
                stats.notes.append(f"{len(paths):,} passed over {reason}: {listing(paths, 3)}")
        for path, cause in self.unreadable.items():
            stats.skip_file(DamageError(f"{path}: {cause}"), is_damage=True)

    def add_directory(self, directory: Path) -> None:
        """Add the files below a directory."""
        for entry in sorted(directory.iterdir()):
            path = f"./{STDIN}" if str(entry) == STDIN else str(entry)
            if entry.name[0] in "._":
                self.hidden += [] if is_working_file(entry) else [shown_name(path)]
                continue
            try:
                found = entry.stat()
                if stat.S_ISDIR(found.st_mode):
                    self.add_directory(entry)
                elif not stat.S_ISREG(found.st_mode):  # Reading it could wait for ever.
                    self.unreadable[shown_name(path)] = "this is a pipe, a socket or a device"
                elif not os.access(entry, os.R_OK):
                    self.unreadable[shown_name(path)] = os.strerror(errno.EACCES)
                elif found.st_size:
                    self.paths.append(path)
                else:
                    self.empty.append(shown_name(path))
            except OSError as error:
                if entry in directory.iterdir():  # Or else it has just been rotated away.
                    self.unreadable[shown_name(path)] = str(error.strerror)


def open_inputs(
    arguments: Sequence[str | InputFile], may_fail: bool = False, stats: RunStats | None = None
) -> list[InputFile]:
    """Open the files that the arguments stand for, and tell `stats` of any that are left out."""
    if arguments.count(STDIN) > 1:
        raise UsageError("standard input can be read only once")
    files: list[InputFile] = []
    stats = stats or RunStats()
    for argument in arguments:
        if isinstance(argument, InputFile):
            files.append(argument)
            continue
        found = expand(argument)
        found.add_to(stats)
        if not found.paths:
            why = "; ".join(stats.damage + stats.notes) or "it is empty"
            raise InputError(f"{argument}: the directory has nothing to read: {why}")
        files += (InputFile(path, path != argument, may_fail) for path in found.paths)
    return files


def expand(argument: str) -> Expansion:
    """Return the files that one argument stands for."""
    if argument == STDIN or not Path(argument).is_dir():
        return Expansion([argument])
    found = Expansion()
    found.add_directory(Path(argument))
    return found
