"""Failures a user can act on. Each message gives the file, the place, the cause and the way out."""

from collections.abc import Iterable


class IdsctlError(Exception):
    """The run cannot go on."""


class UsageError(IdsctlError):
    """The options contradict each other or the arguments."""


class InputError(IdsctlError):
    """An input cannot be read, or is not what the command needs."""


class DamageError(InputError):
    """An input is damaged, cut short or cannot be opened, so what it holds is lost."""


class MovedError(IdsctlError):
    """A file's name has come to mean another file, or none, while the run was under way."""


class TrainingError(IdsctlError):
    """The flows were read, but nothing can be learned from them."""


class IdsctlWarning(UserWarning):
    """A reason to doubt a result, as the Python API raises it."""

    def __init__(self, message: str, type: str = "") -> None:
        super().__init__(message)
        self.type = type
        """The type of warning, such as `drift` or `damage`."""


def describe_os_error(error: OSError) -> str:
    """Return the file and the cause of an error of the operating system."""
    cause = error.strerror or str(error)
    return f"{error.filename}: {cause}" if error.filename else cause


def flag_of(option: str) -> str:
    """Return an option's name as messages spell it: `label_column` gives `--label-column`."""
    return f"--{option.replace('_', '-')}"


def listing(names: Iterable[str], most: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    every = list(names)
    shown = ", ".join(every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most} more"
