"""Calling the API for each subcommand, and printing what it returns."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import typer

from idsctl.cli import startup
from idsctl.cli.console import Console
from idsctl.errors import UsageError, listing
from idsctl.files.output import STDOUT
from idsctl.flows.labels import BENIGN
from idsctl.reports.text import report as text
from idsctl.reports.text.artifacts import describe
from idsctl.workflows.frontend import Default
from idsctl.workflows.run import Result

if TYPE_CHECKING:
    from idsctl.api.report import Report
    from idsctl.reports.summaries import FlowsSummary
    from idsctl.workflows.detect import DetectSummary
    from idsctl.workflows.vote import VoteSummary

Function = Callable[..., Any]
Values = dict[str, Any]

_STUCK = 3600
"""Seconds after which another run that holds the state is worth a mail from cron."""


def run_subcommand(function: Function, call: typer.Context, values: Values) -> None:
    """Call an API function with the parsed options, print the result, and exit."""
    startup.set_threads(values["jobs"])
    startup.skip_pandas_import()
    printing = values.pop("quiet"), values.pop("json"), values.pop("fail_on_attack", False)
    with Console(call, *printing) as console:
        default = STDOUT if function.__name__ == "report" else Default.NAME
        values |= {"output": values["output"] or default, "frontend": console}
        _SUBCOMMANDS.get(function.__name__, _described)(function, values, console)


def _described(function: Function, values: Values, console: Console) -> None:
    _show(function(**values), console)


def _show(result: Result[Any], console: Console) -> None:
    console.say(*text.describe_input(result.stats), *describe(result.summary))
    console.finish(result)


def _prepare(function: Function, values: Values, console: Console) -> None:
    result: Result[FlowsSummary] = function(**values)
    summary = result.summary
    console.say(
        *text.describe_input(result.stats), *text.describe_period(summary), *describe(summary)
    )
    if summary.classes and BENIGN not in summary.classes and not values["label"]:
        console.say(
            f"Note: none of the classes is recognisably benign ({listing(summary.classes)}); "
            "if one is, name it with --benign"
        )
    console.finish(result)


def _train(function: Function, values: Values, console: Console) -> None:
    if not values["update"]:
        startup.skip_scikit_learn_import()
    _show(function(**values).result, console)


def _detect(function: Function, values: Values, console: Console) -> None:
    result: Result[DetectSummary] = function(**values)
    summary, stats = result.summary, result.stats
    if summary.busy_for is not None:
        message = (
            f"{values['state']}: in use by a run that began {summary.busy_for:,.0f} s ago; "
            "anything new is left for the next"
        )
        if summary.busy_for > _STUCK:
            console.complain("warning", message)
        else:
            console.say(message)
        return console.finish(result)
    if summary.unfinished:
        console.say(f"Still being written, so left for later: {listing(summary.unfinished)}")
    if summary.recovered:
        console.say(f"Delivered {summary.recovered}, which an interrupted run had finished")
    answer = text.describe_outcome(summary.attacks, stats) if result.output else "no new traffic"
    console.say(*text.describe_input(stats), answer)
    if stats.pending:
        console.say("Flows that are still open wait for the next run, or for --flush.")
    return console.finish(result)


def _vote(function: Function, values: Values, console: Console) -> None:
    console.fails_on_earlier_damage = True
    result: Result[VoteSummary] = function(**values)
    console.say(
        text.describe_outcome(result.summary.attacks, result.stats, result.summary.undecided)
    )
    console.finish(result)


def _report(function: Function, values: Values, console: Console) -> None:
    """A report's summary is the report, so --json prints it, beside any file that is written."""
    has_two_formats = console.as_json and values["output"] != STDOUT
    if console.as_json and not has_two_formats:
        if values["format"] != "json" and console.is_explicit("format", is_default=False):
            raise UsageError(
                f"--json and --format {values['format']} both write to stdout; give -o a file"
            )
        values["format"] = "json"
    report: Report = function(**values, summary=has_two_formats)
    result = report.result
    if result.output and not result.output.is_stdout:
        console.say(f"Wrote {result.output.name}")
    if result.rules:
        console.say(*text.describe_rules(result.rules))
    console.warn(result.warnings)
    console.show_diagnostics(result.stats)
    if has_two_formats:
        print(report.to_json(), end="", flush=True)


_SUBCOMMANDS = {
    "report": _report,
    "prepare": _prepare,
    "train": _train,
    "detect": _detect,
    "vote": _vote,
}
