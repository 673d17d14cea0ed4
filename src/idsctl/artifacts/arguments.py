"""From a command's arguments to its input files."""

from collections.abc import Iterator
from pathlib import Path

from idsctl.artifacts.files import STDIN, InputFile
from idsctl.errors import InputError, UsageError


def open_inputs(arguments: list[str], may_fail: bool = False) -> list[InputFile]:
    """Open each argument. A directory stands for the files below it, in order of their names."""
    if arguments.count(STDIN) > 1:
        raise UsageError("standard input can be read only once")
    files: list[InputFile] = []
    for argument in arguments:
        if not (paths := expand(argument)):
            raise InputError(f"{argument}: the directory is empty, or all its files are")
        files += (InputFile(path, path != argument, may_fail) for path in paths)
    return files


def expand(argument: str) -> list[str]:
    is_directory = argument != STDIN and Path(argument).is_dir()
    return [*_files_below(Path(argument))] if is_directory else [argument]


def _files_below(directory: Path) -> Iterator[str]:
    """Names that begin with . or _ are drafts and job markers; an empty file is not begun."""
    for entry in sorted(entry for entry in directory.iterdir() if entry.name[0] not in "._"):
        if entry.is_dir():
            yield from _files_below(entry)
        elif not entry.exists() or entry.stat().st_size:
            yield f"./{STDIN}" if str(entry) == STDIN else str(entry)
