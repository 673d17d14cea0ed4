"""idsctl report"""

from typing import Annotated, Any

from typer import Argument, Context, Option

from idsctl.cli import options
from idsctl.errors import UsageError
from idsctl.firewall.policy import Policy, RuleSet
from idsctl.incidents.allowlist import FORMS, parse_allow_rules
from idsctl.reports.registry import FORMATS, MOST_INCIDENTS, format_for, render

EXAMPLE = "idsctl report monday.detections.parquet --allow 10.0.0.5 -o audit.html"
_DEFAULT, _RULES = Policy(), "Rules, for nft and ovs"


def _number(help: str, default: int | None, most: int, metavar: str = "N") -> Any:
    help += f" Default: {default}." if default else ""
    return Option(help=help, min=1, max=most, metavar=metavar, rich_help_panel=_RULES)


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
            parser=options.checked(parse_allow_rules, f"is none of these forms: {FORMS}"),
            metavar="WHAT",
            help=f"Leave out alerts from {FORMS}. Repeatable.",
        ),
    ] = None,
    fail_on_attack: options.FailOnAttack = False,
    evidence: Annotated[
        int | None, _number("Flagged flows that a rule needs.", _DEFAULT.evidence, 10**9)
    ] = None,
    expire: Annotated[
        int | None, _number("Seconds that a rule lasts.", _DEFAULT.expire, 30 * 86_400, "S")
    ] = None,
    max_rules: Annotated[
        int | None, _number("The most rules to print.", _DEFAULT.max_rules, 100_000)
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
    """List the incidents, say what any artifact holds, or print rules that block attacks."""
    from idsctl.cli.run import Run
    from idsctl.files.input import track_progress
    from idsctl.files.output import Output
    from idsctl.reports.builder import ReportBuilder
    from idsctl.reports.options import ReportOptions, inapplicable_options
    from idsctl.reports.text.report import describe_rules

    with Run(call, quiet, as_json=False, jobs=jobs) as run:
        outputs = _formats_by_output(output, format, run.is_typed("format"), json)
        formats = tuple(outputs.values())
        unused = inapplicable_options(formats)
        run.refuse(unused, f"does not apply to --format {formats[0]}")
        asked: dict[str, Any] = {
            "evidence": evidence,
            "expire": expire,
            "max_rules": max_rules,
            "never_block": options.networks(never_block) or None,
            "ignore_drift": ignore_drift,
            "rate_limit": rate_limit,
            "meter": meter,
        }
        given = {name: it for name, it in asked.items() if it is not None and name not in unused}
        settings = ReportOptions(formats, top, parse_allow_rules(allow), Policy(**given))

        files = run.open(inputs, may_fail=True)
        arguments = [file.argument for file in files]
        targets = {Output(name, arguments): outputs[name] for name in outputs}
        builder = ReportBuilder(files, settings, run.stats, run.jobs, run.progress)
        if fail_on_attack:
            run.fail_on_attacks(builder.attacks)
        track_progress(files, "Reading", run.progress)
        for target, name in targets.items():
            with target.open() as sink:
                result = builder.result(name)
                for piece in render(result, name):
                    is_shown = name == "text" and target.is_stdout
                    run.warn_of(builder.warnings(), are_on_stdout=is_shown)
                    run.progress.make_way(sink)
                    sink.write(piece.encode())
                    sink.flush()
            if not target.is_stdout:
                run.say(f"Wrote {target.name}")
            if isinstance(result, RuleSet):
                run.say(*describe_rules(result))
        run.warn_of(builder.warnings())
        run.tell(run.stats)


def _formats_by_output(
    output: str, given: str | None, is_typed: bool, json: bool
) -> dict[str, str]:
    """A format that was typed comes first, then the output's name, and then the environment.

    A report's summary is the report, so --json prints it, beside any file that is written.
    """
    format = given if given and is_typed else format_for(output, given)
    if json and output == "-" and is_typed and format != "json":
        raise UsageError(f"--json and --format {format} both write to stdout; give -o a file")
    return {output: format} | ({"-": "json"} if json else {})
