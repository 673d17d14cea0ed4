"""idsctl vote"""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Context, Option

from idsctl.cli import options
from idsctl.voting.config import VoteConfig, VotingMethod

EXAMPLE = "idsctl vote edge.detections.parquet core.detections.parquet lab.detections.parquet"
_DEFAULT = VoteConfig()


def vote(
    call: Context,
    inputs: Annotated[
        list[str],
        Argument(metavar="DETECTIONS", help="Detections, directories of them, or - for stdin."),
    ],
    output: Annotated[str | None, options.output("INPUT.verdicts.parquet; - streams it")] = None,
    rule: Annotated[
        VotingMethod,
        Option(help="Convict by most voters, by their validation skill, or by any one."),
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
    from idsctl.artifacts.default_names import default_name
    from idsctl.artifacts.header import Header, Kind, Provenance
    from idsctl.artifacts.tables import open_valid, write_table
    from idsctl.cli.run import Run
    from idsctl.files.input import track_progress
    from idsctl.reports.text import report
    from idsctl.voting.aggregator import VoteAggregator, open_detections

    with Run(call, quiet, json, jobs) as run:
        files, procedure = run.open(inputs, may_fail=True), VoteConfig(rule, quorum, skew)
        target = run.output(output, default_name(inputs[0], "verdicts.parquet"), files)
        stats = run.stats
        detections = open_valid(files, open_detections, stats)
        poll = VoteAggregator(detections, procedure, stats, run.jobs, run.progress)
        run.fail_on_earlier_damage()
        if fail_on_attack:
            run.fail_on_attacks(lambda: poll.attacks)
        track_progress(files, "Reading", run.progress)

        header = Header(Kind.VERDICTS, Provenance([file.name for file in files], asdict(procedure)))
        verdicts = run.watching(poll.verdicts(), stats)
        write_table(target, header, poll.schema, verdicts, details=poll.voters, stats=stats)

        run.say(report.found(poll.attacks, stats, poll.undecided))
        run.finish(target, {"attacks": poll.attacks, "undecided": poll.undecided}, stats)
