"""idsctl partition"""

from typing import Annotated

from typer import Option

from idsctl.cli import options
from idsctl.errors import UsageError

EXAMPLE = "idsctl partition --simulate --controllers 5 -o subnets.parquet"


def partition(
    output: Annotated[str, options.output("subnets.parquet")] = "subnets.parquet",
    simulate: Annotated[
        bool, Option("--simulate", help="Partition a simulated field of IoT nodes.")
    ] = False,
    nodes: Annotated[
        int, Option(min=1, max=2_000_000, metavar="N", help="Nodes in the field.")
    ] = 400,
    controllers: Annotated[
        int, Option(min=1, max=100, metavar="N", help="Controllers in the field.")
    ] = 3,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Form subnets, and give each a controller."""
    from idsctl.artifacts.header import Header, Kind, Provenance
    from idsctl.artifacts.tables import BATCH_ROWS, write_table
    from idsctl.cli.run import Run
    from idsctl.network.subnets import simulate_subnets
    from idsctl.reports import text
    from idsctl.reports.summaries import summarise_subnets

    with Run(quiet, json, jobs) as run:
        if not simulate:
            raise UsageError("nothing to partition; give --simulate")
        target = run.output(output, [])
        table, details = simulate_subnets(nodes, controllers, seed)

        given = {"simulate": True, "nodes": nodes, "controllers": controllers, "seed": seed}
        header = Header(Kind.SUBNETS, Provenance([], given))
        write_table(target, header, table.schema, table.to_batches(BATCH_ROWS), details=details)
        summary = summarise_subnets(table, details)
        run.say(*text.describe(summary))
        run.finish(target, summary)
