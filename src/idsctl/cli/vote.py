"""idsctl vote"""

from typing import Annotated

from typer import Argument

from idsctl.cli import options

EXAMPLE = "idsctl vote monday.detections.parquet --fail-on-attack"


def vote(
    inputs: Annotated[
        list[str],
        Argument(metavar="DETECTIONS", help="Detections, directories of them, or - for stdin."),
    ],
    output: Annotated[str | None, options.output("INPUT.verdicts.parquet; - streams it")] = None,
    fail_on_attack: options.FailOnAttack = False,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Decide each flow by the majority of the controllers that judged it."""
    from idsctl.artifacts.files import open_inputs
    from idsctl.artifacts.header import Header, Kind, Provenance
    from idsctl.artifacts.tables import open_artifact, write_table
    from idsctl.cli.run import Run, named_after
    from idsctl.detection.poll import Poll
    from idsctl.detection.voting import AttackCount
    from idsctl.reports import text

    with Run(quiet, json, jobs) as run:
        files = open_inputs(inputs)
        target = run.output(output or named_after(inputs[0], "verdicts.parquet"), files)
        poll = Poll([open_artifact(file, Kind.DETECTIONS) for file in files], run.jobs)

        count = AttackCount()
        header = Header(Kind.VERDICTS, Provenance([file.name for file in files]))
        verdicts = map(count.of_verdicts, poll.verdicts())
        write_table(target, header, poll.schema, verdicts, totals=poll.totals)

        run.say(text.found(count.attacks, poll.totals.flows))
        run.finish(target, {"attacks": count.attacks}, poll.totals)
        run.fail_on_attacks(count.attacks if fail_on_attack else 0)
