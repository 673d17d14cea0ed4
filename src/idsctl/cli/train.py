"""idsctl train"""

from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from idsctl.cli import options
from idsctl.errors import UsageError
from idsctl.models.registry import MODELS, Branch, Device, Scaling, Settings, Training

if TYPE_CHECKING:
    from idsctl.cli.run import Run

EXAMPLE = "idsctl train --model pcnn flows.parquet --partition subnets.parquet -o site.joblib"
_DEFAULT = Settings()
_MOMENTUM = 0.2


def _network(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel="Networks", **more)


def _tuning(*flags: str, help: str, **more: Any) -> Any:
    return Option(*flags, help=help, rich_help_panel="Tuning", **more)


def train(
    call: Context,
    inputs: options.Inputs,
    output: Annotated[str | None, options.output("INPUT.MODEL.joblib")] = None,
    model: Annotated[
        str,
        options.one_of("--model", MODELS, "Boosted trees, normal traffic alone, or a network."),
    ] = _DEFAULT.model,
    binary: Annotated[
        bool, Option("--binary", help="Learn attack or benign, without naming attacks.")
    ] = False,
    features: Annotated[
        str | None, Option(metavar="FILE", help="Use this artifact's selected features.")
    ] = None,
    partition: options.Subnets = None,
    training: Annotated[
        Training,
        Option(help="What each controller learns from: all flows, its own, or others' weights."),
    ] = _DEFAULT.training,
    folds: Annotated[
        int | None, Option(min=2, max=100, metavar="K", help="Also cross-validate in K folds.")
    ] = None,
    predictions: Annotated[
        str | None, Option(metavar="FILE", help="Write the folds' detections here.")
    ] = None,
    update: Annotated[
        str | None, Option(metavar="MODEL", help="Recalibrate this model on the input instead.")
    ] = None,
    momentum: Annotated[
        float,
        Option(parser=options.share, metavar="M", help="The weight that --update leaves the old."),
    ] = _MOMENTUM,
    tune: Annotated[bool, _tuning("--tune", help="Search for the model's best knobs.")] = False,
    trials: Annotated[
        int, _tuning(help="The most fits to try.", min=1, max=1000, metavar="N")
    ] = _DEFAULT.trials,
    minutes: Annotated[
        float | None, _tuning(help="The longest to search for.", min=0, metavar="M")
    ] = None,
    branch: Annotated[Branch, _network("The branches of pcnn to use.")] = _DEFAULT.branch,
    dense: Annotated[
        bool, Option("--dense", help="Leave escnn unpruned.", rich_help_panel="Networks")
    ] = False,
    backbone: Annotated[
        str, _network("VGG weights: a safetensors file, or a name on the hub.", metavar="NAME")
    ] = _DEFAULT.backbone,
    image_size: Annotated[
        int, _network("The side of vgg-lstm's images.", min=8, max=64, metavar="N")
    ] = _DEFAULT.image_size,
    block: Annotated[
        int, _network("The last block of VGG to use.", min=1, max=5, metavar="N")
    ] = _DEFAULT.block,
    scaling: Annotated[Scaling, _network("The paper's is min-max.")] = _DEFAULT.scaling,
    epochs: Annotated[
        int, _network("The most to train for.", min=1, metavar="N")
    ] = _DEFAULT.epochs,
    device: Annotated[Device, _network("auto takes a GPU if there is one.")] = _DEFAULT.device,
    timezone: options.Timezone = None,
    profile: options.Metering = None,
    packets: options.Packets = 0,
    context: options.Context = None,
    labels: options.Rules = None,
    label: options.Label = None,
    label_column: options.LabelColumn = None,
    benign: options.Benign = None,
    seed: options.Seed = _DEFAULT.seed,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Train a model, and validate it on flows that are held out."""
    from idsctl.artifacts.default_names import named_after
    from idsctl.artifacts.files import InputFile
    from idsctl.artifacts.header import Header, Kind, Provenance
    from idsctl.artifacts.model_file import write_model
    from idsctl.artifacts.parquet import BATCH_ROWS
    from idsctl.artifacts.tables import open_artifact, write_table
    from idsctl.cli.run import Run
    from idsctl.cli.startup import spare_scikit_learn
    from idsctl.detection.admission import reading_for
    from idsctl.detection.scoring import voters_of
    from idsctl.detection.voting import whole_flows
    from idsctl.inputs.flows import Flows
    from idsctl.inputs.reading import Reading
    from idsctl.models.model import read_model
    from idsctl.network.partition import Partition
    from idsctl.reports import text
    from idsctl.reports.descriptions import describe
    from idsctl.reports.summaries import summarise_model
    from idsctl.selection.selection import Selection
    from idsctl.training import committee, updating
    from idsctl.training.crew import Crew
    from idsctl.training.folds import cross_validate
    from idsctl.training.plan import Plan

    with Run(call, quiet, json, jobs) as run:
        settings = Settings(
            model=model,
            binary=binary,
            training=training,
            branch=branch,
            scaling=scaling,
            epochs=epochs,
            device=device,
            dense=dense,
            backbone=backbone,
            image_size=image_size,
            block=block,
            tune=tune,
            trials=trials,
            minutes=minutes,
            seed=seed,
            jobs=run.jobs,
        )
        given = {"features": features, "partition": partition, "folds": folds}
        _check_update(run, update)
        _check_options(run, settings, folds)
        folds = None if update else folds
        _check_training(settings, partition)
        old = read_model(InputFile(update))[1] if update else None
        kind = MODELS[model]
        reading = Reading(
            labels,
            label,
            label_column,
            benign or [],
            run.jobs,
            timezone,
            profile,
            packets if kind.reads == "packets" else 0,
            context,
            actions=kind.reads == "actions" and context is not False,
        )
        files, others = run.open(inputs), (labels, features, partition, update, backbone)
        default = named_after(inputs[0], f"{old.model if old else model}.joblib")
        target = run.output(output, default, files, *others)
        folds_target = (
            run.output(predictions, predictions, files, *others) if folds and predictions else None
        )
        if folds_target and folds_target.path == target.path:
            raise UsageError("-o and --predictions name the same file")

        pool = run.cluster(cluster) if cluster and not old else None
        if not pool and kind.is_network and run.jobs > 1:
            pool = run.processes()
        crew = Crew(kind, run.jobs, run.progress, pool)
        plan = Plan(
            settings,
            Selection.read(open_artifact(InputFile(features), Kind.FEATURES)) if features else None,
            Partition.read(InputFile(partition)) if partition else None,
        )
        flows = Flows(
            files, reading_for(old, reading) if old else reading, run.progress, totals=run.totals
        )
        if old:
            trained = updating.update(old, str(update), flows, momentum, run.jobs)
        else:
            spare_scikit_learn()
            examples = flows.examples(kind.needs_attacks)
            has_labels = examples.flows["label"].null_count < len(examples.flows)
            if folds and not (has_labels or predictions):
                raise UsageError("--folds has nothing to measure without labels; add --predictions")
            trained = committee.train(examples, plan, crew).model
        if folds:
            detections, evaluation = cross_validate(examples, plan, folds, crew)
            trained = replace(trained, cross_validation=evaluation)

        trained = replace(
            trained, input_warnings=trained.input_warnings + flows.totals.all_warnings()
        )
        flows.totals.warnings += trained.warnings()

        how = {"update": update, "momentum": momentum} if old else asdict(settings) | given
        provenance = Provenance(flows.names, how | reading.settings())
        with target.open() as sink:  # The model takes its name last, so a failure spares both.
            write_model(sink, Header(Kind.MODEL, provenance), trained)
            if folds_target:
                header = Header(Kind.DETECTIONS, provenance)
                rows = whole_flows(detections.to_batches(BATCH_ROWS))
                voters, schema = voters_of(trained), detections.schema
                write_table(folds_target, header, schema, rows, details=voters, totals=flows.totals)

        summary = summarise_model(trained)
        run.say(*text.account(flows.totals), *describe(summary))
        if folds_target:
            run.say(f"Wrote {folds_target.name}")
        run.finish(target, summary, flows.totals)


def _check_update(run: "Run", update: str | None) -> None:
    if update:
        of_training = {each.name for each in fields(Settings)} - {"device", "seed", "jobs"}
        others = "features", "partition", "folds", "profile", "packets", "context", "cluster"
        reason = "does not apply to --update, which keeps the model as it is"
        run.refuse([*sorted(of_training), *others], reason)
    else:
        run.refuse(["momentum"], "needs --update")


def _check_options(run: "Run", settings: Settings, folds: int | None) -> None:
    run.refuse([] if folds else ["predictions"], "needs --folds")
    run.refuse([] if settings.tune else ["trials", "minutes"], "needs --tune")
    if settings.tune and settings.dense:
        raise UsageError("--tune searches for how to prune, so it cannot go with --dense")
    kind = MODELS[settings.model]
    foreign = {option for other in MODELS.values() for option in other.options} - {*kind.options}
    foreign |= set() if kind.reads == "packets" else {"packets"}
    foreign -= {"device"} if settings.device != "cuda" else set()
    run.refuse(sorted(foreign), f"does not apply to --model {settings.model}")
    if settings.tune and not kind.search:
        raise UsageError(f"--tune does not apply to --model {settings.model}")


def _check_training(settings: Settings, partition: str | None) -> None:
    if settings.training != _DEFAULT.training and not partition:
        raise UsageError(f"--training {settings.training} needs --partition")
    if settings.training == "federated" and not MODELS[settings.model].is_network:
        networks = ", ".join(name for name, kind in MODELS.items() if kind.is_network)
        raise UsageError(f"--training federated averages weights, so it needs one of {networks}")
