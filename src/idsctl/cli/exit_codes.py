"""The exit codes, which are the same for every command."""

from enum import IntEnum


class ExitCode(IntEnum):
    """What a run tells the shell."""

    DONE = 0
    FAILED = 1
    WRONG_USAGE = 2
    ATTACKS_FOUND = 3
    INPUT_DAMAGED = 4
