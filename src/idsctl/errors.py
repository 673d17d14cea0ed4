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


def listing(names: Iterable[str], most: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    every = list(names)
    shown = ", ".join(every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most} more"
