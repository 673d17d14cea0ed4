"""The `idsctl` command."""

import gc
import signal
import sys
from typing import Annotated

import typer

from idsctl import __version__
from idsctl._internal.process import tune_memory
from idsctl.cli import detect, partition, prepare, report, select, train, vote
from idsctl.cli.command import Command

app = typer.Typer(
    name="idsctl",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Its boxes would more than double the time that help takes.
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (prepare, select, train, partition, detect, vote, report):
    name = module.__name__.rpartition(".")[2]
    command = getattr(module, name)
    app.command(cls=Command, short_help=command.__doc__, epilog=f"Example: {module.EXAMPLE}")(
        command
    )


def _show_version(asked: bool) -> None:
    if asked:
        print(f"idsctl {__version__}")
        raise typer.Exit


@app.callback(epilog="Example: idsctl detect monday.pcap -m site.joblib -o - | idsctl report -")
def idsctl(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Cooperative intrusion detection over flow tables and packet captures.

    Any option can come from the environment, as in IDSCTL_QUIET=1 or IDSCTL_DETECT_MODEL=FILE.
    """


def main() -> None:
    # As an exception, termination unwinds the run and removes its unfinished files.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # As under nohup.
            signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    tune_memory()
    try:
        app(prog_name="idsctl")
    finally:
        gc.freeze()
