"""idsctl partition"""

from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Option

from idsctl.cli import options
from idsctl.errors import UsageError

EXAMPLE = "idsctl partition inventory.csv -o subnets.parquet"
_OUTPUT = "subnets.parquet"
_NODES, _CONTROLLERS, _PERIOD = 400, 3, 60
_MOST_NODE_SECONDS = 100_000_000


def _simulation(*flags: str, help: str, **more: Any) -> Any:
    return Option(*flags, help=help, rich_help_panel="Simulation", **more)


def _moment(text: str) -> float:
    from idsctl.flows.time import A_MOMENT, moment  # numpy is slow to import.

    try:
        return moment(text)
    except ValueError as error:
        raise BadParameter(f"{text} is not {A_MOMENT}") from error


def partition(
    call: Context,
    inputs: Annotated[
        list[str] | None,
        Argument(
            metavar="[SITE]",
            help="An inventory, a table of CIDR blocks, or flows and captures from the site.",
        ),
    ] = None,
    output: Annotated[str | None, options.output(_OUTPUT)] = None,
    controllers: Annotated[
        int | None,
        Option(min=1, max=100, metavar="N", help="For traffic or a simulation. Default: 3."),
    ] = None,
    gateway: Annotated[
        str | None, Option(metavar="NAME", help="The controller by which outside addresses enter.")
    ] = None,
    inside: Annotated[
        list[str] | None,
        options.blocks("For traffic: the site's own addresses. Default: the private ones."),
    ] = None,
    timezone: options.Timezone = None,
    simulate: Annotated[
        bool, _simulation("--simulate", help="Partition a simulated field of IoT nodes.")
    ] = False,
    nodes: Annotated[
        int | None,
        _simulation(help="In the field. Default: 400.", min=1, max=2_000_000, metavar="N"),
    ] = None,
    duration: Annotated[
        int | None, _simulation(help="Let nodes move for so long.", min=0, max=86_400, metavar="S")
    ] = None,
    period: Annotated[
        int | None,
        _simulation(help="Form all subnets again this often. Default: 60.", min=1, metavar="S"),
    ] = None,
    start: Annotated[
        float | None,
        _simulation(help="When it begins, by the flows' clock.", parser=_moment, metavar="TIME"),
    ] = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Form a site's subnets, and give each a controller."""
    from idsctl.artifacts.header import Header, Kind, Provenance
    from idsctl.artifacts.tables import write_table
    from idsctl.cli.run import Run
    from idsctl.files.parquet import BATCH_ROWS
    from idsctl.reports.summaries import summarise_subnets
    from idsctl.reports.text import report as text
    from idsctl.reports.text.artifacts import describe
    from idsctl.topology import simulation
    from idsctl.topology.subnets import SimulationClock

    with Run(call, quiet, json, jobs) as run:
        if bool(inputs) == simulate:
            raise UsageError("give either a site to partition or --simulate")
        of_motion = {"period": period, "start": start}
        of_field = {"nodes": nodes, "duration": duration} | of_motion
        of_traffic = {"inside": inside, "timezone": timezone}
        files, stats = run.open(inputs or []), run.stats
        target = run.output(output, _OUTPUT, files)

        if simulate:
            run.refuse(of_traffic | {"gateway": gateway}, "does not apply to --simulate")
            run.refuse({} if duration else of_motion, "needs --duration")
            if (nodes or _NODES) * (duration or 0) > _MOST_NODE_SECONDS:
                raise UsageError(f"--nodes times --duration can be {_MOST_NODE_SECONDS:,} at most")
            clock = SimulationClock(start or 0, duration) if duration else None
            field = nodes or _NODES, controllers or _CONTROLLERS
            subnets = simulation.simulate(*field, clock, period or _PERIOD, seed, run.progress)
        else:
            from idsctl.readers.options import ReadOptions
            from idsctl.readers.reader import FlowReader  # Polars is slow to import.
            from idsctl.topology.sites import registry, traffic

            run.refuse(of_field, "needs --simulate")
            if (sheet := registry.find_sheet(files)) is not None:
                unfit = of_traffic | {"controllers": controllers}
                run.refuse(unfit, f"does not apply to {sheet.name}, which names the controllers")
                subnets = registry.from_sheet(sheet, gateway, seed)
            else:
                reading = ReadOptions(jobs=run.jobs, timezone=timezone, context=False)
                flows = FlowReader(files, reading, run.progress, stats=stats)
                count, own = controllers or _CONTROLLERS, options.networks(inside)
                subnets = traffic.partition(flows, count, own, gateway, seed)

        given = of_field | of_traffic | {"controllers": controllers, "gateway": gateway}
        settings = {name: value for name, value in given.items() if value} | {"seed": seed}
        header = Header(Kind.SUBNETS, Provenance([file.name for file in files], settings))
        rows = subnets.rows
        batches = rows.to_batches(BATCH_ROWS)
        write_table(target, header, rows.schema, batches, details=subnets.site, stats=stats)
        summary = summarise_subnets(subnets)
        run.say(*text.account(stats), *describe(summary))
        run.finish(target, summary, stats if files else None)
