"""How far a live input's time has advanced, passed down a pipeline so that `vote` need not wait."""

from collections.abc import Callable


class Watermark:
    def __init__(self) -> None:
        self.advance: Callable[[int], None] = lambda time: None
        """The input calls this once it has handed on every flow that ended before a time, in
        microseconds. Whatever writes a stream puts its own function here."""
