"""idsctl select"""

from dataclasses import asdict
from typing import Annotated

from typer import Context, Option

from idsctl.cli import options
from idsctl.feature_selection.registry import METHODS, SearchSettings

EXAMPLE = "idsctl select flows.parquet -o features.parquet"
_DEFAULT = SearchSettings()


def select(
    call: Context,
    inputs: options.Inputs,
    output: Annotated[str | None, options.output("INPUT.features.parquet")] = None,
    method: Annotated[
        str, options.one_of("--method", METHODS, "Black Hole Optimization, or harmony search.")
    ] = _DEFAULT.method,
    population: Annotated[
        int, Option(min=2, max=10_000, metavar="N", help="Sets of features in play at once.")
    ] = _DEFAULT.population,
    iterations: Annotated[
        int, Option(min=1, metavar="N", help="Steps of the search.")
    ] = _DEFAULT.iterations,
    error_weight: Annotated[
        float | None,
        Option(
            min=0,
            max=1,
            metavar="W",
            help="Use the paper's fitness, giving errors this weight against size. It has 0.8.",
        ),
    ] = None,
    partition: options.Subnets = None,
    timezone: options.Timezone = None,
    profile: options.Metering = None,
    context: options.Context = None,
    labels: options.Rules = None,
    label_column: options.LabelColumn = None,
    benign: options.Benign = None,
    seed: options.Seed = _DEFAULT.seed,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Search for the few features that tell attacks from benign flows."""
    from idsctl.artifacts.default_names import default_name
    from idsctl.artifacts.header import Header, Kind, Provenance
    from idsctl.artifacts.tables import write_table
    from idsctl.cli.run import Run
    from idsctl.feature_selection.search import select_features
    from idsctl.files.input import InputFile
    from idsctl.readers.options import ReadOptions
    from idsctl.readers.reader import FlowReader
    from idsctl.reports.text import report
    from idsctl.reports.text.artifacts import describe
    from idsctl.topology.subnets import Partition

    with Run(call, quiet, json, jobs) as run:
        settings = SearchSettings(method, population, iterations, error_weight, seed, run.jobs)
        reading = ReadOptions(
            labels, None, label_column, benign or [], run.jobs, timezone, profile, context=context
        )
        files = run.open(inputs)
        default = default_name(inputs[0], "features.parquet")
        target = run.output(output, default, files, labels, partition)
        controllers = Partition.read(InputFile(partition)).controllers.names if partition else None
        flows = FlowReader(files, reading, run.progress, stats=run.stats)

        selection = select_features(flows.dataset(), settings, controllers, run.progress)

        given = asdict(settings) | reading.settings() | {"partition": partition}
        header = Header(Kind.FEATURES, Provenance(flows.names, given))
        table = selection.to_batch()
        write_table(target, header, table.schema, [table], details=selection, stats=flows.stats)
        run.say(*report.account(flows.stats), *describe(selection))
        run.finish(target, selection, flows.stats)
