"""The name that an output gets without -o, which never replaces the result of other inputs."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from idsctl.artifacts import model_file
from idsctl.artifacts.header import Kind
from idsctl.artifacts.table_reader import find_artifact
from idsctl.errors import InputError, UsageError, listing
from idsctl.files.decompression import unpacked_name
from idsctl.files.input import STDIN, InputFile, shown_name
from idsctl.files.output import Output

_KINDS = (".flows", ".detections")


def default_name(argument: str | InputFile, suffix: str) -> str:
    """The default output: `caps/monday.pcap.gz` gives `monday` and the suffix."""
    if isinstance(argument, InputFile):
        return f"{argument.name}.{suffix}"
    if argument == STDIN:
        return f"stdin.{suffix}"
    name = Path(argument).absolute().name or "root"
    path = Path(unpacked_name(name) or name)
    if not Path(argument).is_dir() and path.suffix[1:].isalpha():  # pcap1 and pcap2 must differ.
        path = path.with_suffix("")
    return f"{path.stem if path.suffix in _KINDS else path.name}.{suffix}"


class DefaultOutput(Output):
    """An output under its default name, which never replaces the result of other inputs."""

    def __init__(
        self, name: str, arguments: list[str], inputs: Iterable[str | Path | None]
    ) -> None:
        super().__init__(name, inputs)
        self._arguments = arguments
        self.backup_name()  # So that no long job ends in a refusal.

    def backup_name(self) -> Path | None:
        """Refuse a name that is taken, or return another name to keep its file under."""
        return _backup_name(self.name, self._arguments)


def _backup_name(default: str, arguments: list[str]) -> Path | None:
    """Refuse a default name that is taken, unless by an earlier result of these same arguments.
    Choosing another name would leave a script to read the old result as if it were the new one.

    Two pipes of one name may carry anything, so return a name to keep that result under.
    """
    if not Path(default).is_file() or not Path(default).stat().st_size:
        return None
    way_out = "give -o a name for the new result, or remove that file"
    try:
        earlier = _inputs_of(InputFile(default))
    except InputError as error:
        raise UsageError(f"{default}: exists, and is not a sound artifact; {way_out}") from error
    own = {_place(it) for it in _originals("stdin" if it == STDIN else it for it in arguments)}
    if others := [
        it for it in _originals(earlier) if own.isdisjoint([_place(it), *_place(it).parents])
    ]:
        raise UsageError(f"{default}: holds an earlier result, of {listing(others, 3)}; {way_out}")
    if all(it != STDIN and (Path(it).is_file() or Path(it).is_dir()) for it in arguments):
        return None
    backups = (Path(default.replace(".", f".{number}.", 1)) for number in count(1))
    return next(backup for backup in backups if not backup.exists())


def _inputs_of(file: InputFile) -> list[str]:
    artifact = find_artifact(file)
    return (artifact.header if artifact else model_file.read_model(file)[0]).provenance.inputs


def _originals(names: Iterable[str]) -> Iterator[str]:
    """Flows that were prepared in this directory stand for the files that they were made from."""
    for name in names:
        made_from = []
        with suppress(InputError, OSError):
            is_here = Path(name).is_file() and Path(name).absolute().parent == Path.cwd()
            artifact = find_artifact(InputFile(name)) if is_here else None
            if artifact and artifact.header.kind == Kind.FLOWS:
                made_from = artifact.header.provenance.inputs
        yield from made_from if made_from and "stdin" not in made_from else [shown_name(name)]


def _place(name: str) -> Path:
    """An input is still the same one once it has been compressed."""
    return Path(unpacked_name(name)).absolute()
