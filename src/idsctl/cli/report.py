"""idsctl report"""

import mimetypes
from importlib import import_module
from typing import Annotated

from typer import Argument

from idsctl.cli import options
from idsctl.errors import UsageError
from idsctl.reports.registry import FORMATS

EXAMPLE = "idsctl report monday.verdicts.parquet"


def report(
    inputs: Annotated[
        list[str],
        Argument(metavar="ARTIFACT", help="Any artifacts, directories of them, or - for stdin."),
    ],
    output: Annotated[str, options.output("stdout")] = "-",
    format: Annotated[
        str | None, options.one_of("--format", FORMATS, "Default: by the output's name, or text.")
    ] = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Say what an artifact holds and, given labels, how right it is."""
    from idsctl.artifacts.files import open_inputs
    from idsctl.artifacts.output import Output
    from idsctl.cli.run import Run
    from idsctl.reports.report import read_report

    with Run(quiet, as_json=False, jobs=jobs) as run:
        # A report's summary is the report, so --json prints it, beside any file that is written.
        formats = {output: format or _implied_format(output)}
        if json and output == "-" and format not in (None, "json"):
            raise UsageError(f"--json and --format {format} both write to stdout; give -o a file")
        if json:
            formats["-"] = "json"
        files = open_inputs(inputs)
        targets = {
            Output(name, [file.argument for file in files]): formats[name] for name in formats
        }

        reports = [read_report(file, run.jobs) for file in files]
        for target, name in targets.items():
            with target.open() as sink:
                sink.write(import_module(FORMATS[name]).render(reports).encode())
            if not target.is_stdout:
                run.say(f"Wrote {target.name}")


def _implied_format(output: str) -> str:
    media_type = mimetypes.MimeTypes().guess_type(output)[0] or "text/plain"
    name = "text" if media_type == "text/plain" else media_type.partition("/")[2]
    if name not in FORMATS:
        raise UsageError(f"{output}: no such format as {name}; give --format {'|'.join(FORMATS)}")
    return name
