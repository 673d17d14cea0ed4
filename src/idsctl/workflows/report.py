"""The `report` workflow: build a result from artifacts, and write it in a format."""

from contextlib import nullcontext
from dataclasses import dataclass

from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning
from idsctl.files.input import track_progress
from idsctl.files.output import Output
from idsctl.firewall.policy import RuleSet
from idsctl.reports.builder import ReportBuilder
from idsctl.reports.options import ReportOptions
from idsctl.reports.registry import render
from idsctl.reports.results import Report
from idsctl.workflows.run import Input, Run, paths_of


@dataclass(frozen=True)
class ReportResult:
    """What a run of `report` has come to."""

    output: Output | None
    text: str | None
    """The report in its format, if it was not written to an output."""
    report: Report | None
    """Present if a format was asked for that summarises."""
    rules: RuleSet | None
    warnings: list[ResultWarning]
    stats: RunStats
    """What was wrong with the artifacts themselves."""


def report(
    run: Run, inputs: list[Input], target: str | None, format: str, options: ReportOptions
) -> ReportResult:
    """Write the report to `target`, or else return it as text."""
    files = run.open(inputs, may_fail=True)
    output = Output(target, paths_of(files)) if target else None
    builder = ReportBuilder(files, options, run.stats, run.jobs, run.progress)
    track_progress(files, "Reading", run.progress)
    pieces = []
    with output.open() if output else nullcontext() as sink:
        result = builder.result(format)
        for piece in render(result, format):
            run.frontend.rendering(output, format)
            run.frontend.flagged(builder.attacks())
            run.frontend.warn(builder.warnings())
            if sink:
                sink.write(piece.encode())
                sink.flush()
            else:
                pieces.append(piece)
    text = None if output else "".join(pieces)
    finished = builder.report() if options.incidents_kept else None
    run.frontend.flagged(builder.attacks())
    rules = result if isinstance(result, RuleSet) else None
    return ReportResult(output, text, finished, rules, builder.warnings(), run.stats)
