"""idsctl detect"""

from collections.abc import Iterator
from typing import Annotated

from typer import Option

from idsctl.cli import options

EXAMPLE = "idsctl detect monday.pcap -m site.joblib --fail-on-attack"


def detect(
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
    timezone: options.Timezone = None,
    labels: options.Rules = None,
    label: options.Label = None,
    label_column: options.LabelColumn = None,
    benign: options.Benign = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Score flows with a model: each controller on a flow's route judges it."""
    from pyarrow import RecordBatch

    from idsctl.artifacts.files import InputFile, open_inputs
    from idsctl.artifacts.header import Header, Kind, Provenance
    from idsctl.artifacts.tables import write_table
    from idsctl.cli.run import Run, named_after
    from idsctl.detection.admission import admitted, reading_for
    from idsctl.detection.scoring import Detector, detection_schema, voters_of
    from idsctl.detection.voting import Election
    from idsctl.inputs.flows import Flows
    from idsctl.inputs.reading import Reading
    from idsctl.models.model import read_model
    from idsctl.reports import text

    with Run(quiet, json, jobs) as run:
        _, trained = read_model(InputFile(model))
        if false_alarm_rate is not None:
            trained = trained.within(false_alarm_rate)
        detector = Detector(trained, controller, model)
        asked = Reading(labels, label, label_column, benign or [], run.jobs, timezone)
        reading = reading_for(trained, asked)
        files = open_inputs(inputs)
        default = named_after(inputs[0], "detections.parquet")
        target = run.output(output or default, files, labels, model)
        flows = Flows(files, reading, run.progress)

        is_live = any(file.is_live for file in files)  # Then nothing may wait in a queue.
        batches, voters = admitted(trained, flows), voters_of(trained, controller)
        election, attacks = Election(voters), 0

        def detections() -> Iterator[RecordBatch]:
            nonlocal attacks
            for batch in detector.detect(batches, 0 if is_live else run.jobs):
                attacks += election.attacks(batch)
                yield batch
            flows.totals.notes += detector.drift.notes()
            if false_alarm_rate is not None and not trained.can_promise(false_alarm_rate):
                flows.totals.notes.append(
                    f"{model}: calibrated on {trained.calibrated_on:,} benign flows, which are too "
                    f"few to promise a false-alarm rate of {false_alarm_rate:g}"
                )

        given = {"model": model, "controller": controller, "false_alarm_rate": false_alarm_rate}
        header = Header(Kind.DETECTIONS, Provenance(flows.names, reading.settings() | given))
        schema = detection_schema(flows.schema)
        write_table(target, header, schema, detections(), details=voters, totals=flows.totals)

        run.say(*text.account(flows.totals), text.found(attacks, flows.totals.flows))
        run.finish(target, {"attacks": attacks, "drift": detector.drift.features()}, flows.totals)
        run.fail_on_attacks(attacks if fail_on_attack else 0)
