"""Ctrl-C on a live pipe, which has no other end: the first one finishes the output."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

from idsctl.artifacts.table_reader import STREAM_MAGIC
from idsctl.files.input import InputFile
from idsctl.readers.capture.magic import is_capture


@contextmanager
def finishing_on_interrupt(files: list[InputFile], announce: Callable[[], None]) -> Iterator[None]:
    """Let the first Ctrl-C finish the output, and a second abandon the run as usual.

    A capture is then read no further. A stream is read to its end, since the command that writes
    it has had the same Ctrl-C.
    """
    pipes = [file for file in files if file.is_live and file.is_pipe]
    captures = [file for file in pipes if is_capture(file.head)]
    streams = [file for file in pipes if file.head.startswith(STREAM_MAGIC)]
    if not (captures or streams) or signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        yield
        return

    def finish(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, usual)
        for file in captures + streams:
            file.interrupt(stops_reading=file in captures)
        announce()

    if streams or len(files) > len(captures):
        import_module("polars")  # It sets a handler that would abort its queries. Ours goes after.
    usual = signal.signal(signal.SIGINT, finish)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
