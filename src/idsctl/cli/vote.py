"""idsctl vote"""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Context, Option

from idsctl.cli import options
from idsctl.detection.procedure import Procedure, Rule

EXAMPLE = "idsctl vote edge.detections.parquet core.detections.parquet lab.detections.parquet"
_DEFAULT = Procedure()


def vote(
    call: Context,
    inputs: Annotated[
        list[str],
        Argument(metavar="DETECTIONS", help="Detections, directories of them, or - for stdin."),
    ],
    output: Annotated[str | None, options.output("INPUT.verdicts.parquet; - streams it")] = None,
    rule: Annotated[
        Rule, Option(help="Convict by most voters, by their validation skill, or by any one.")
    ] = _DEFAULT.rule,
    quorum: Annotated[
        int, Option(min=1, metavar="N", help="Leave a flow with fewer votes undecided.")
    ] = _DEFAULT.quorum,
    skew: Annotated[
        float,
        Option(parser=options.seconds, metavar="S", help="How far sensors' clocks may differ."),
    ] = _DEFAULT.skew,
    fail_on_attack: options.FailOnAttack = False,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Decide each flow by a vote of the controllers that judged it."""
    from idsctl.artifacts.default_names import named_after
    from idsctl.artifacts.files import follow
    from idsctl.artifacts.header import Header, Kind, Provenance
    from idsctl.artifacts.tables import those_that_open, write_table
    from idsctl.cli.run import Run
    from idsctl.detection.poll import Poll, open_detections
    from idsctl.reports import text

    with Run(call, quiet, json, jobs) as run:
        files, procedure = run.open(inputs, may_fail=True), Procedure(rule, quorum, skew)
        target = run.output(output, named_after(inputs[0], "verdicts.parquet"), files)
        totals = run.totals
        detections = those_that_open(files, open_detections, totals)
        poll = Poll(detections, procedure, totals, run.jobs, run.progress)
        run.fail_on_earlier_damage()
        if fail_on_attack:
            run.fail_on_attacks(lambda: poll.attacks)
        follow(files, "Reading", run.progress)

        header = Header(Kind.VERDICTS, Provenance([file.name for file in files], asdict(procedure)))
        verdicts = run.watching(poll.verdicts(), totals)
        write_table(target, header, poll.schema, verdicts, details=poll.voters, totals=totals)

        run.say(text.found(poll.attacks, totals, poll.undecided))
        run.finish(target, {"attacks": poll.attacks, "undecided": poll.undecided}, totals)
