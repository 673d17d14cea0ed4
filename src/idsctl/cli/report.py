"""idsctl report"""

import mimetypes
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from idsctl.blocking.policy import Policy
from idsctl.cli import options
from idsctl.errors import UsageError
from idsctl.reports.registry import FORMATS

EXAMPLE = "idsctl report monday.verdicts.parquet"
_DEFAULT, _RULES = Policy(), "Rules, for nft and ovs"


def _number(help: str, default: int | None, most: int, metavar: str = "N") -> Any:
    help += f" Default: {default}." if default else ""
    return Option(help=help, min=1, max=most, metavar=metavar, rich_help_panel=_RULES)


def report(
    inputs: Annotated[
        list[str],
        Argument(metavar="ARTIFACT", help="Any artifacts, directories of them, or - for stdin."),
    ],
    output: Annotated[str, options.output("stdout")] = "-",
    format: Annotated[
        str | None, options.one_of("--format", FORMATS, "Default: by the output's name, or text.")
    ] = None,
    evidence: Annotated[
        int | None, _number("Convicted flows that a rule needs.", _DEFAULT.evidence, 10**9)
    ] = None,
    expire: Annotated[
        int | None, _number("Seconds that a rule lasts.", _DEFAULT.expire, 30 * 86_400, "S")
    ] = None,
    max_rules: Annotated[
        int | None, _number("The most to print.", _DEFAULT.max_rules, 100_000)
    ] = None,
    never_block: Annotated[
        list[str] | None, options.blocks("Sources that no rule may stop.", rich_help_panel=_RULES)
    ] = None,
    rate_limit: Annotated[
        int | None,
        _number("For nft: a flood's packets to pass each second.", _DEFAULT.rate_limit, 10**7),
    ] = None,
    meter: Annotated[
        int | None, _number("For ovs: the meter that is to limit floods.", None, 0xFFFF0000, "ID")
    ] = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Say what an artifact holds and how right it is, or print rules that cut its attacks."""
    from idsctl.artifacts.files import open_inputs
    from idsctl.artifacts.output import Output
    from idsctl.cli.run import Run
    from idsctl.reports import text
    from idsctl.reports.audit import Audit

    with Run(quiet, as_json=False, jobs=jobs) as run:
        # A report's summary is the report, so --json prints it, beside any file that is written.
        formats = {output: format or _implied_format(output)}
        if json and output == "-" and format not in (None, "json"):
            raise UsageError(f"--json and --format {format} both write to stdout; give -o a file")
        if json:
            formats["-"] = "json"
        asked = {
            "evidence": evidence,
            "expire": expire,
            "max_rules": max_rules,
            "never_block": options.networks(never_block) or None,
            "rate_limit": rate_limit,
            "meter": meter,
        }
        policy = _policy(asked, formats[output])
        files = open_inputs(inputs)
        targets = {
            Output(name, [file.argument for file in files]): formats[name] for name in formats
        }

        audit = Audit(files, policy, run.jobs)
        for target, name in targets.items():
            with target.open() as sink:
                sink.writelines(map(str.encode, import_module(FORMATS[name].module).render(audit)))
            if not target.is_stdout:
                run.say(f"Wrote {target.name}")
        if audit.cuts:
            run.say(*text.describe_cuts(audit.cuts))


def _policy(asked: dict[str, Any], format: str) -> Policy:
    unfit = {name: value for name, value in asked.items() if name not in FORMATS[format].options}
    options.refuse(unfit, f"does not apply to --format {format}")
    return Policy(**{name: value for name, value in asked.items() if value is not None})


def _implied_format(output: str) -> str:
    if (suffix := Path(output).suffix[1:]) in FORMATS:
        return suffix
    media_type = mimetypes.MimeTypes().guess_type(output)[0] or "text/plain"
    name = "text" if media_type == "text/plain" else media_type.partition("/")[2]
    if name not in FORMATS:
        raise UsageError(f"{output}: no such format as {name}; give --format {'|'.join(FORMATS)}")
    return name
