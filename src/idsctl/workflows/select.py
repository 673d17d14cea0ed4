"""The `select` workflow: search for the features that tell attacks from benign flows."""

from dataclasses import asdict

from idsctl.artifacts.default_names import default_name
from idsctl.artifacts.header import Header, Kind, Provenance
from idsctl.artifacts.table_writer import write_table
from idsctl.feature_selection.registry import SearchSettings
from idsctl.feature_selection.result import Selection
from idsctl.feature_selection.search import select_features
from idsctl.readers.options import ReadOptions
from idsctl.readers.reader import FlowReader
from idsctl.topology.subnets import Partition
from idsctl.workflows.run import Input, Result, Run, Target, name_of, open_file


def select(
    run: Run,
    inputs: list[Input],
    target: Target,
    options: ReadOptions,
    settings: SearchSettings,
    partition: Input | None,
) -> Result[Selection]:
    """Write a features artifact, with one selection for each controller of any partition."""
    files = run.open(inputs)
    default = default_name(inputs[0], "features.parquet")
    output = run.output(target, default, [*files, options.labels, partition])
    controllers = Partition.read(open_file(partition)).controllers.names if partition else None
    reader = FlowReader(files, options, run.progress, run.stats)

    selection = select_features(reader.dataset(), settings, controllers, run.progress)

    given = asdict(settings) | options.settings() | {"partition": name_of(partition)}
    header, table = Header(Kind.FEATURES, Provenance(reader.names, given)), selection.to_batch()
    write_table(output, header, table.schema, [table], details=selection, stats=run.stats)
    return Result(output, selection, run.stats)
