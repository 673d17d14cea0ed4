"""The `idsctl` command: each subcommand parses its options, calls the API and prints."""

import gc
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

from idsctl import __version__
from idsctl._internal.process import tune_memory
from idsctl.api import commands
from idsctl.api.call import declarations
from idsctl.api.options import RUNNING, switch
from idsctl.cli.typer_command import Command
from idsctl.cli.typer_parameters import parameter


@dataclass(frozen=True)
class _Subcommand:
    function: Callable[..., Any]
    example: str
    can_fail_on_attack: bool = False


_SUBCOMMANDS = (
    _Subcommand(commands.prepare, "monday.pcap --labels attacks.csv -o flows.parquet"),
    _Subcommand(commands.select, "flows.parquet -o features.parquet"),
    _Subcommand(
        commands.train, "--model pcnn flows.parquet --partition subnets.parquet -o site.joblib"
    ),
    _Subcommand(commands.partition, "inventory.csv -o subnets.parquet"),
    _Subcommand(commands.detect, "monday.pcap -m site.joblib --fail-on-attack", True),
    _Subcommand(
        commands.vote,
        "edge.detections.parquet core.detections.parquet lab.detections.parquet",
        True,
    ),
    _Subcommand(commands.report, "monday.detections.parquet --allow 10.0.0.5 -o audit.html", True),
)
_FAIL_ON_ATTACK = {"fail_on_attack": switch("Exit with 3 if any flow is flagged.")}
_PRINTING = {
    "quiet": switch("Print nothing unless something is wrong.", short="-q", section=RUNNING),
    "json": switch("Print the run's summary as JSON.", section=RUNNING),
}
"""These options are the command line's own. The API neither prints nor exits."""

app = typer.Typer(
    name="idsctl",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Its boxes would more than double the time that help takes.
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _register(subcommand: _Subcommand) -> None:
    function, name = subcommand.function, subcommand.function.__name__

    def invoke(call: typer.Context, **values: Any) -> None:
        from idsctl.cli.subcommands import run_subcommand  # Arrow is slow to import.

        run_subcommand(function, call, values)

    own = (_FAIL_ON_ATTACK if subcommand.can_fail_on_attack else {}) | _PRINTING
    declared = declarations(function) | {it: (option, False) for it, option in own.items()}
    context = Parameter("call", Parameter.KEYWORD_ONLY, annotation=typer.Context)
    parameters = [context, *(parameter(each, *declared[each]) for each in declared)]
    invoke.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    invoke.__annotations__ = {each.name: each.annotation for each in parameters}
    summary = str(function.__doc__).partition("\n")[0]
    example = f"Example: idsctl {name} {subcommand.example}"
    app.command(name, cls=Command, help=summary, short_help=summary, epilog=example)(invoke)


for _subcommand in _SUBCOMMANDS:
    _register(_subcommand)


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
    """Run the command that the process was started with."""
    # As an exception, termination unwinds the run and removes its unfinished files.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # As under nohup.
            signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    tune_memory()
    try:
        app(prog_name="idsctl")
    finally:
        gc.freeze()
