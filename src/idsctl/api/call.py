"""What happens around each function of the API: checks of options, errors and warnings."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any, TypeVar

from idsctl.api.options import Argument, Option, as_input
from idsctl.diagnostics.warnings import ResultWarning, by_severity
from idsctl.errors import (
    IdsctlError,
    IdsctlWarning,
    InputError,
    UsageError,
    describe_os_error,
    flag_of,
)
from idsctl.workflows.frontend import Frontend

if TYPE_CHECKING:
    from idsctl.workflows.run import Input

Settings = TypeVar("Settings")
_CALLER = 4
"""The stack level of the user's code: past the context manager's two, and the API's function."""


def declarations(function: Callable[..., Any]) -> dict[str, tuple[Argument | Option, Any]]:
    """Return the declaration and the default of each parameter that the command line has too."""
    return {
        name: (parameter.annotation.__metadata__[0], parameter.default)
        for name, parameter in signature(function).parameters.items()
        if hasattr(parameter.annotation, "__metadata__")
    }


class Call:
    """One call of an API function, with its arguments checked and converted."""

    def __init__(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
        from idsctl.workflows.run import Run  # Arrow is slow to import.

        frontend: Frontend = arguments["frontend"] or Frontend()
        self.values, explicit = dict(arguments), set()
        for name, (declared, default) in declarations(function).items():
            if isinstance(declared, Option):
                value = default if arguments[name] is None else arguments[name]
                if value is Parameter.empty:
                    raise UsageError(f"{flag_of(name)} is needed")
                self.values[name] = declared.checked(name, value)
                is_default = self.values[name] in ([], default)
                explicit |= {name} if frontend.is_explicit(name, is_default) else set()
        self.inputs = _inputs(arguments["inputs"], may_be_none=function.__name__ == "partition")
        self.run: Run = Run(frontend, explicit, self.values["jobs"])
        self.values["jobs"] = self.run.jobs
        self.warnings: list[ResultWarning] = []
        """Any that are not in the run's statistics."""

    def __getitem__(self, option: str) -> Any:
        return self.values[option]

    def settings(self, shape: type[Settings], without: Collection[str] = ()) -> Settings:
        """Fill a dataclass with the options that are named like its fields and are not None."""
        names = (field.name for field in fields(shape))  # type: ignore[arg-type]
        given = (it for it in names if it not in without and self.values.get(it) is not None)
        return shape(**{name: self.values[name] for name in given})


@contextmanager
def running(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Iterator[Call]:
    """Check a function's arguments, and release the run's resources at the end.

    Without a frontend, the run's warnings are then raised as Python warnings.
    """
    with own_errors():
        call = Call(function, arguments)
        with call.run:
            yield call
    every = by_severity([*call.run.stats.all_warnings(), *call.warnings])
    for warning in [] if arguments["frontend"] else every:
        warnings.warn(IdsctlWarning(warning.message, warning.type), stacklevel=_CALLER)


@contextmanager
def own_errors() -> Iterator[None]:
    """Raise the operating system's errors as idsctl's own. A closed pipe is left to the caller."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(describe_os_error(error)) from error
    except OSError as error:
        raise IdsctlError(describe_os_error(error)) from error


def _inputs(given: Any, may_be_none: bool) -> "list[Input]":
    are_several = isinstance(given, list | tuple | set | Iterator)
    every = [] if given is None else [*given] if are_several else [given]
    if not every and not may_be_none:
        raise UsageError("no input was given")
    try:
        inputs = [*map(as_input, every)]
    except TypeError as error:
        raise UsageError(str(error)) from error
    for number, each in enumerate(inputs, start=1):
        if len(inputs) > 1 and not isinstance(each, str):
            each.name += f" {number}"
    return inputs
