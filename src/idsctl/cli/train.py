"""idsctl train"""

from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from idsctl.cli import options
from idsctl.errors import UsageError
from idsctl.models.registry import MODELS, Branch, Device, ModelSettings, Scaling, Training

if TYPE_CHECKING:
    from idsctl.cli.run import Run

EXAMPLE = "idsctl train --model pcnn flows.parquet --partition subnets.parquet -o site.joblib"
_DEFAULT = ModelSettings()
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
    from idsctl.artifacts.default_names import default_name
    from idsctl.artifacts.header import Header, Kind, Provenance
    from idsctl.artifacts.model_file import write_model
    from idsctl.artifacts.tables import open_artifact, write_table
    from idsctl.cli.run import Run
    from idsctl.cli.startup import spare_scikit_learn
    from idsctl.detection.model_detector import voters_of
    from idsctl.feature_selection.result import Selection
    from idsctl.features.signature import reading_for
    from idsctl.files.input import InputFile
    from idsctl.files.parquet import BATCH_ROWS
    from idsctl.models.model import read_model
    from idsctl.readers.options import ReadOptions
    from idsctl.readers.reader import FlowReader
    from idsctl.reports.model_summary import summarise_model
    from idsctl.reports.text import report
    from idsctl.reports.text.artifacts import describe
    from idsctl.topology.subnets import Partition
    from idsctl.training import ensemble, recalibration
    from idsctl.training.config import TrainConfig
    from idsctl.training.cross_validation import cross_validate
    from idsctl.training.executor import FitExecutor
    from idsctl.voting.verdicts import whole_flows

    with Run(call, quiet, json, jobs) as run:
        settings = ModelSettings(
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
        reading = ReadOptions(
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
        default = default_name(inputs[0], f"{old.model if old else model}.joblib")
        target = run.output(output, default, files, *others)
        folds_target = (
            run.output(predictions, predictions, files, *others) if folds and predictions else None
        )
        if folds_target and folds_target.path == target.path:
            raise UsageError("-o and --predictions name the same file")

        pool = run.cluster(cluster) if cluster and not old else None
        if not pool and kind.is_network and run.jobs > 1:
            pool = run.processes()
        executor = FitExecutor(kind, run.jobs, run.progress, pool)
        plan = TrainConfig(
            settings,
            Selection.read(open_artifact(InputFile(features), Kind.FEATURES)) if features else None,
            Partition.read(InputFile(partition)) if partition else None,
        )
        flows = FlowReader(
            files, reading_for(old, reading) if old else reading, run.progress, stats=run.stats
        )
        if old:
            trained = recalibration.recalibrate(old, str(update), flows, momentum, run.jobs)
        else:
            spare_scikit_learn()
            dataset = flows.dataset(kind.needs_attacks)
            has_labels = dataset.flows["label"].null_count < len(dataset.flows)
            if folds and not (has_labels or predictions):
                raise UsageError("--folds has nothing to measure without labels; add --predictions")
            trained = ensemble.train(dataset, plan, executor).model
        if folds:
            detections, evaluation = cross_validate(dataset, plan, folds, executor)
            trained = replace(trained, cross_validation=evaluation)

        trained = replace(
            trained, input_warnings=trained.input_warnings + flows.stats.all_warnings()
        )
        flows.stats.warnings += trained.warnings()

        how = {"update": update, "momentum": momentum} if old else asdict(settings) | given
        provenance = Provenance(flows.names, how | reading.settings())
        with target.open() as sink:  # The model takes its name last, so a failure spares both.
            write_model(sink, Header(Kind.MODEL, provenance), trained)
            if folds_target:
                header = Header(Kind.DETECTIONS, provenance)
                rows = whole_flows(detections.to_batches(BATCH_ROWS))
                voters, schema = voters_of(trained), detections.schema
                write_table(folds_target, header, schema, rows, details=voters, stats=flows.stats)

        summary = summarise_model(trained)
        run.say(*report.account(flows.stats), *describe(summary))
        if folds_target:
            run.say(f"Wrote {folds_target.name}")
        run.finish(target, summary, flows.stats)


def _check_update(run: "Run", update: str | None) -> None:
    if update:
        of_training = {each.name for each in fields(ModelSettings)} - {"device", "seed", "jobs"}
        others = "features", "partition", "folds", "profile", "packets", "context", "cluster"
        reason = "does not apply to --update, which keeps the model as it is"
        run.refuse([*sorted(of_training), *others], reason)
    else:
        run.refuse(["momentum"], "needs --update")


def _check_options(run: "Run", settings: ModelSettings, folds: int | None) -> None:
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


def _check_training(settings: ModelSettings, partition: str | None) -> None:
    if settings.training != _DEFAULT.training and not partition:
        raise UsageError(f"--training {settings.training} needs --partition")
    if settings.training == "federated" and not MODELS[settings.model].is_network:
        networks = ", ".join(name for name, kind in MODELS.items() if kind.is_network)
        raise UsageError(f"--training federated averages weights, so it needs one of {networks}")
