"""The name that an output gets without -o, which never replaces the result of other inputs."""

from pathlib import Path

from idsctl.artifacts import model_file
from idsctl.artifacts.decompression import unpacked_name
from idsctl.artifacts.files import STDIN, InputFile, shown_name
from idsctl.artifacts.tables import find_artifact
from idsctl.errors import InputError, UsageError, listing

_KINDS = (".flows", ".detections")


def named_after(argument: str, suffix: str) -> str:
    """The default output: `caps/monday.pcap.gz` gives `monday` and the suffix."""
    if argument == STDIN:
        return f"stdin.{suffix}"
    name = Path(argument).absolute().name or "root"
    path = Path(unpacked_name(name) or name)
    if not Path(argument).is_dir() and path.suffix[1:].isalpha():  # pcap1 and pcap2 must differ.
        path = path.with_suffix("")
    return f"{path.stem if path.suffix in _KINDS else path.name}.{suffix}"


def check_replaceable(default: str, arguments: list[str]) -> None:
    """Refuse a default name that is taken, unless by an earlier result of these same arguments.

    Choosing another name would leave a script to read the old result as if it were the new one.
    """
    if not Path(default).is_file() or not Path(default).stat().st_size:
        return
    way_out = "give -o a name for the new result, or remove that file"
    try:
        earlier = _inputs_of(InputFile(default))
    except InputError as error:
        raise UsageError(f"{default}: exists, and is not a sound artifact; {way_out}") from error
    # Two pipes under one name may carry anything.
    stored = (it for it in arguments if it != STDIN and (Path(it).is_file() or Path(it).is_dir()))
    own = {_place(shown_name(argument)) for argument in stored}
    if others := [it for it in earlier if own.isdisjoint([_place(it), *_place(it).parents])]:
        raise UsageError(f"{default}: holds an earlier result, of {listing(others, 3)}; {way_out}")


def _inputs_of(file: InputFile) -> list[str]:
    artifact = find_artifact(file)
    return (artifact.header if artifact else model_file.read_model(file)[0]).provenance.inputs


def _place(name: str) -> Path:
    """An input is still the same one once it has been compressed."""
    return Path(unpacked_name(name)).absolute()
