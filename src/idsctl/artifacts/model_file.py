"""The model file: joblib that holds plain data, read by a loader that can build nothing else.

Without arrays or compression, joblib writes an ordinary pickle. A pickle can run code only
through the classes and functions it names, so the loader refuses every such name.
"""

import io
import pickle
from typing import Any, BinaryIO, NoReturn

from idsctl.artifacts.header import Header, Kind, read_header, to_builtins
from idsctl.errors import InputError
from idsctl.files.input import InputFile

PICKLE_MAGIC = b"\x80"


class _ForeignObjectError(pickle.UnpicklingError):
    pass


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise _ForeignObjectError(
            f"it holds a Python object ({module}.{name}), which was not loaded"
        )


def write_model(sink: BinaryIO, header: Header, model: object) -> None:
    """Write a model's fields and its header as one dict."""
    import joblib

    joblib.dump(to_builtins(header) | to_builtins(model), sink, protocol=4)


def read_model(file: InputFile) -> tuple[Header, dict[str, Any]]:
    """Return a model file's header and its plain data."""

    def refusal(cause: object) -> InputError:
        return InputError(
            f"{file.name}: not an idsctl model: {cause}; make one with `idsctl train`"
        )

    if not file.head.startswith(PICKLE_MAGIC):
        raise refusal("it is not a joblib file of plain data")
    file.on_disk()
    stream = io.BufferedReader(file.open())
    try:
        with stream:
            stored = _PlainUnpickler(stream).load()
    except (_ForeignObjectError, OSError) as error:
        raise refusal(error) from error
    except Exception as error:  # On damaged input, pickle may raise any exception at all.
        raise refusal("it is damaged or cut short") from error
    if not isinstance(stored, dict) or stored.get("kind") != Kind.MODEL:
        raise refusal("it is a joblib file from elsewhere")
    return read_header(stored, file.name), stored


def is_model(file: InputFile) -> bool:
    """Whether the file is a sound model."""
    try:
        read_model(file)
    except InputError:
        return False
    return True
