"""The `prepare` workflow: read flows, and write them."""

from dataclasses import replace

from idsctl.artifacts.default_names import default_name
from idsctl.artifacts.header import Header, Kind, Provenance
from idsctl.artifacts.table_writer import write_table
from idsctl.readers.options import ReadOptions
from idsctl.readers.reader import FlowReader
from idsctl.reports.summaries import FlowsSummary, FlowsTally
from idsctl.workflows.run import Input, Result, Run, Target


def prepare(
    run: Run, inputs: list[Input], target: Target, options: ReadOptions, address: str | None
) -> Result[FlowsSummary]:
    """Write the flows of the inputs as one artifact. `address` is that of a cluster."""
    files = run.open(inputs)
    output = run.output(target, default_name(inputs[0], "flows.parquet"), [*files, options.labels])
    cluster = run.cluster_context(address, files, output)
    options = replace(options, jobs=cluster.jobs) if cluster else options
    reader = FlowReader(files, options, run.progress, run.stats)
    if cluster:
        from idsctl.workflows.distributed import read_on_cluster  # numba is slow to import.

        flows = read_on_cluster(reader, cluster, run.progress)
    else:
        flows = reader.batches()

    tally = FlowsTally(reader.schema, reader.origin)
    write_table(
        output,
        Header(Kind.FLOWS, Provenance(reader.names, options.settings())),
        reader.schema,
        map(tally.add, run.watch(flows)),
        details=reader.origin,
        stats=run.stats,
        watermark=reader.watermark,
    )
    return Result(output, tally.summary(), run.stats)
