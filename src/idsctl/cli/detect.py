"""idsctl detect"""

from typing import Annotated

from typer import Context, Option

from idsctl.cli import options
from idsctl.errors import UsageError

EXAMPLE = "idsctl detect monday.pcap -m site.joblib --fail-on-attack"


def detect(
    call: Context,
    inputs: options.Inputs,
    model: Annotated[str, Option("--model", "-m", metavar="FILE", help="A model from train.")],
    output: Annotated[str | None, options.output("INPUT.detections.parquet; - streams it")] = None,
    controller: Annotated[
        str | None,
        Option(metavar="NAME", help="Run this member alone, or give a lone member this name."),
    ] = None,
    false_alarm_rate: Annotated[
        float | None,
        Option(
            metavar="R",
            parser=options.share,
            help="Move the threshold so as to flag this share of benign flows: 0.01 or 1%.",
        ),
    ] = None,
    fail_on_attack: options.FailOnAttack = False,
    state: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Read only what is new since the last run, and add a file to the directory -o.",
            rich_help_panel="From cron",
        ),
    ] = None,
    flush: Annotated[
        bool,
        Option("--flush", help="End the flows that are still open.", rich_help_panel="From cron"),
    ] = False,
    timezone: options.Timezone = None,
    labels: options.Rules = None,
    label: options.Label = None,
    label_column: options.LabelColumn = None,
    benign: options.Benign = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Score flows with a model: each controller on a flow's route judges it."""
    from idsctl.artifacts.default_names import default_name
    from idsctl.cli.detecting import Detecting
    from idsctl.cli.run import Run
    from idsctl.files.input import InputFile
    from idsctl.readers.options import ReadOptions

    with Run(call, quiet, json, jobs) as run:
        run.refuse([] if state else ["flush"], "needs --state")
        run.refuse(["cluster"] if state else [], "cannot go with --state; give each sensor its own")
        if state and "-" in (state, output, *inputs):
            raise UsageError("--state keeps track of files, so it cannot go with -")
        reading = ReadOptions(labels, label, label_column, benign or [], run.jobs, timezone)
        detecting = Detecting(run, InputFile(model), controller, false_alarm_rate, reading)
        if fail_on_attack:
            run.fail_on_attacks(lambda: detecting.attacks)
        if state:
            directory = output or default_name(inputs[0], "detections")
            detecting.what_is_new(inputs, state, directory, flush)
        else:
            files = run.open(inputs)
            default = default_name(inputs[0], "detections.parquet")
            detecting.all_of(files, run.output(output, default, files, labels, model), cluster)
