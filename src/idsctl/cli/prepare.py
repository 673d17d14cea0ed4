"""idsctl prepare"""

from typing import Annotated

from typer import Context

from idsctl.cli import options

EXAMPLE = "idsctl prepare monday.pcap --labels attacks.csv -o flows.parquet"


def prepare(
    call: Context,
    inputs: options.Inputs,
    output: Annotated[str | None, options.output("INPUT.flows.parquet; - streams it")] = None,
    timezone: options.Timezone = None,
    profile: options.Metering = None,
    packets: options.Packets = 0,
    context: options.Context = None,
    labels: options.Rules = None,
    label: options.Label = None,
    label_column: options.LabelColumn = None,
    benign: options.Benign = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Turn captures, sensor logs and flow tables into one table of flows."""
    from idsctl.artifacts.default_names import default_name
    from idsctl.artifacts.header import Header, Kind, Provenance
    from idsctl.artifacts.tables import write_table
    from idsctl.cli.run import Run
    from idsctl.errors import listing
    from idsctl.flows.labels import BENIGN
    from idsctl.readers.options import ReadOptions
    from idsctl.readers.reader import FlowReader
    from idsctl.reports.summaries import FlowsTally
    from idsctl.reports.text import report
    from idsctl.reports.text.artifacts import describe

    with Run(call, quiet, json, jobs) as run:
        reading = ReadOptions(
            labels, label, label_column, benign or [], run.jobs, timezone, profile, packets, context
        )
        files = run.open(inputs)
        target = run.output(output, default_name(inputs[0], "flows.parquet"), files, labels)
        flows = FlowReader(
            files, reading, run.progress, run.elsewhere(cluster, files, target), run.stats
        )

        header = Header(Kind.FLOWS, Provenance(flows.names, reading.settings()))
        tally = FlowsTally(flows.schema, flows.origin)
        batches = map(tally.add, run.watching(flows.batches(), flows.stats))
        write_table(
            target,
            header,
            flows.schema,
            batches,
            details=flows.origin,
            stats=flows.stats,
            watermark=flows.watermark,
        )

        summary = tally.summary()
        run.say(*report.account(flows.stats), *report.began(summary), *describe(summary))
        if summary.classes and BENIGN not in summary.classes and not label:
            run.say(
                f"Note: none of the classes is recognisably benign ({listing(summary.classes)}); "
                "if one is, name it with --benign"
            )
        run.finish(target, summary, flows.stats)
