"""idsctl report"""

import mimetypes
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from idsctl.cli import options
from idsctl.errors import UsageError
from idsctl.firewall.policy import Policy
from idsctl.incidents.allowlist import FORMS, AllowRule
from idsctl.reports.registry import FORMATS, MOST_INCIDENTS

EXAMPLE = "idsctl report monday.detections.parquet --allow 10.0.0.5 -o audit.html"
_DEFAULT, _RULES = Policy(), "Rules, for nft and ovs"


def _number(help: str, default: int | None, most: int, metavar: str = "N") -> Any:
    help += f" Default: {default}." if default else ""
    return Option(help=help, min=1, max=most, metavar=metavar, rich_help_panel=_RULES)


def _allowances(texts: list[str] | None) -> list[AllowRule]:
    return [AllowRule.parse(each) for text in texts or [] for each in text.split(",") if each]


def report(
    call: Context,
    inputs: Annotated[
        list[str],
        Argument(metavar="ARTIFACT", help="Any artifacts, directories of them, or - for stdin."),
    ],
    output: Annotated[str, options.output("stdout")] = "-",
    format: Annotated[
        str | None, options.one_of("--format", FORMATS, "Default: by the output's name, or text.")
    ] = None,
    top: Annotated[
        int | None,
        Option(
            min=1,
            max=MOST_INCIDENTS,
            metavar="N",
            help="The incidents to list. Default for text: 5.",
        ),
    ] = None,
    allow: Annotated[
        list[str] | None,
        Option(
            parser=options.checked(_allowances, f"is none of these forms: {FORMS}"),
            metavar="WHAT",
            help=f"Leave out alerts from {FORMS}. Repeatable.",
        ),
    ] = None,
    fail_on_attack: options.FailOnAttack = False,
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
    ignore_drift: Annotated[
        bool,
        Option(
            "--ignore-drift",
            help="Make rules even if the traffic is unlike the model's training data.",
            rich_help_panel=_RULES,
        ),
    ] = False,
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
    """List the incidents, say what any artifact holds, or print rules that cut attacks."""
    from idsctl.cli.run import Run
    from idsctl.files.input import track_progress
    from idsctl.files.output import Output
    from idsctl.reports.builder import Audit, View
    from idsctl.reports.text import report as text

    with Run(call, quiet, as_json=False, jobs=jobs) as run:
        # A report's summary is the report, so --json prints it, beside any file that is written.
        formats = {output: _format(output, format, run.is_typed("format"))}
        if json and output == "-" and run.is_typed("format") and format != "json":
            raise UsageError(f"--json and --format {format} both write to stdout; give -o a file")
        if json:
            formats["-"] = "json"
        asked: dict[str, Any] = {
            "evidence": evidence,
            "expire": expire,
            "max_rules": max_rules,
            "never_block": options.networks(never_block) or None,
            "ignore_drift": ignore_drift,
            "rate_limit": rate_limit,
            "meter": meter,
        }
        fit = FORMATS[formats[output]].options
        tops = [FORMATS[name].top for name in formats.values() if FORMATS[name].top]
        unfit = [name for name in asked if name not in fit] + ([] if tops else ["top"])
        run.refuse(unfit, f"does not apply to --format {formats[output]}")
        policy = Policy(**{name: asked[name] for name in fit if asked[name] is not None})
        view = View((top or tops[0]) if tops else 0, _allowances(allow), policy)

        files = run.open(inputs, may_fail=True)
        targets = {
            Output(name, [file.argument for file in files]): formats[name] for name in formats
        }
        audit = Audit(files, run.stats, view, run.jobs, run.progress)
        if fail_on_attack:
            run.fail_on_attacks(lambda: audit.attacks)
        track_progress(files, "Reading", run.progress)
        for target, name in targets.items():
            with target.open() as sink:
                for piece in import_module(FORMATS[name].module).render(audit):
                    run.warn_of(audit.warnings(), are_on_stdout=name == "text" and target.is_stdout)
                    run.progress.make_way(sink)
                    sink.write(piece.encode())
                    sink.flush()
            if not target.is_stdout:
                run.say(f"Wrote {target.name}")
        if audit.cuts:
            run.say(*text.describe_cuts(audit.cuts))
        run.warn_of(audit.warnings())
        run.tell(audit.troubles)


def _format(output: str, given: str | None, is_typed: bool) -> str:
    """The output's name counts for more than the environment."""
    if given and is_typed:
        return given
    if output.endswith(("eve.json", ".jsonl", ".ndjson")):
        return "eve"
    if (suffix := Path(output).suffix[1:]) in FORMATS:
        return suffix
    if suffix in ("parquet", "joblib"):
        raise UsageError(f"{output}: no such format as {suffix}; give --format {'|'.join(FORMATS)}")
    media_type, packing = mimetypes.MimeTypes().guess_type(output)
    if packing:
        raise UsageError(f"{output}: reports are not compressed; pipe one through {packing}")
    if media_type is None:
        return given or "text"
    name = "text" if media_type == "text/plain" else media_type.partition("/")[2]
    if name not in FORMATS:
        raise UsageError(f"{output}: no such format as {name}; give --format {'|'.join(FORMATS)}")
    return name
