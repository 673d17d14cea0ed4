"""The `partition` workflow: form the subnets of a real or a simulated site."""

from dataclasses import asdict, dataclass, field

from idsctl.artifacts.header import Header, Kind, Provenance
from idsctl.artifacts.table_writer import write_table
from idsctl.errors import UsageError
from idsctl.files.input import InputFile
from idsctl.files.parquet import BATCH_ROWS
from idsctl.flows.addresses import Cidr
from idsctl.reports.summaries import SubnetsSummary, summarise_subnets
from idsctl.topology import simulation
from idsctl.topology.subnets import SimulationClock, Subnets
from idsctl.workflows.run import Input, Result, Run, Target

_NODES, _CONTROLLERS, _PERIOD = 400, 3, 60
_MAX_NODE_SECONDS = 100_000_000
_OF_MOTION = ("period", "start")
_OF_TRAFFIC = ("inside", "timezone")


@dataclass(frozen=True)
class PartitionSettings:
    """The options of `partition`, by their names."""

    controllers: int | None = None
    gateway: str | None = None
    inside: list[Cidr] = field(default_factory=list)
    timezone: str | None = None
    simulate: bool = False
    nodes: int | None = None
    duration: int | None = None
    period: int | None = None
    start: float | None = None
    seed: int = 0


def partition(
    run: Run, inputs: list[Input], target: Target, settings: PartitionSettings
) -> Result[SubnetsSummary]:
    """Write a subnets artifact."""
    if bool(inputs) == settings.simulate:
        raise UsageError("give either a site to partition or --simulate")
    files = run.open(inputs)
    output = run.output(target, "subnets.parquet", files)

    subnets = _simulated(run, settings) if settings.simulate else _of_site(run, files, settings)

    options = asdict(settings) | {"inside": [*map(str, settings.inside)], "simulate": None}
    given = {name: value for name, value in options.items() if value} | {"seed": settings.seed}
    header = Header(Kind.SUBNETS, Provenance([file.name for file in files], given))
    schema, batches = subnets.rows.schema, subnets.rows.to_batches(BATCH_ROWS)
    write_table(output, header, schema, batches, details=subnets.site, stats=run.stats)
    return Result(output, summarise_subnets(subnets), run.stats)


def _simulated(run: Run, settings: PartitionSettings) -> Subnets:
    run.refuse([*_OF_TRAFFIC, "gateway"], "does not apply to --simulate")
    run.refuse(() if settings.duration else _OF_MOTION, "needs --duration")
    nodes, controllers = settings.nodes or _NODES, settings.controllers or _CONTROLLERS
    if nodes * (settings.duration or 0) > _MAX_NODE_SECONDS:
        raise UsageError(f"--nodes times --duration can be {_MAX_NODE_SECONDS:,} at most")
    clock = SimulationClock(settings.start or 0, settings.duration) if settings.duration else None
    period = settings.period or _PERIOD
    return simulation.simulate(nodes, controllers, clock, period, settings.seed, run.progress)


def _of_site(run: Run, files: list[InputFile], settings: PartitionSettings) -> Subnets:
    from idsctl.readers.options import ReadOptions  # Polars is slow to import.
    from idsctl.readers.reader import FlowReader
    from idsctl.topology.sites import registry, traffic

    run.refuse(["nodes", "duration", *_OF_MOTION], "needs --simulate")
    if (table := registry.find_site_table(files)) is not None:
        reason = f"does not apply to {table.name}, which names the controllers"
        run.refuse([*_OF_TRAFFIC, "controllers"], reason)
        return registry.partition_table(table, settings.gateway, settings.seed)
    options = ReadOptions(jobs=run.jobs, timezone=settings.timezone, context=False)
    reader = FlowReader(files, options, run.progress, run.stats)
    controllers = settings.controllers or _CONTROLLERS
    return traffic.partition(reader, controllers, settings.inside, settings.gateway, settings.seed)
