"""The `train` workflow: fit a model and cross-validate it, or recalibrate an old one."""

from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from idsctl.artifacts.default_names import default_name
from idsctl.artifacts.header import Header, Kind, Provenance
from idsctl.artifacts.model_file import write_model
from idsctl.artifacts.table_reader import open_artifact
from idsctl.artifacts.table_writer import write_table
from idsctl.detection.model_detector import voters_of
from idsctl.errors import UsageError
from idsctl.feature_selection.result import Selection
from idsctl.files.input import InputFile
from idsctl.files.output import Output
from idsctl.files.parquet import BATCH_ROWS
from idsctl.models.model import Model, read_model
from idsctl.models.registry import MODELS, ModelSettings
from idsctl.readers.options import ReadOptions
from idsctl.readers.reader import FlowReader
from idsctl.reports.model_summary import ModelSummary, summarise_model
from idsctl.topology.subnets import Partition
from idsctl.training import ensemble
from idsctl.training.config import TrainConfig
from idsctl.training.cross_validation import cross_validate
from idsctl.training.executor import FitExecutor, restoring_torch_state
from idsctl.training.recalibration import recalibrate
from idsctl.voting.verdicts import whole_flows
from idsctl.workflows.run import Input, Result, Run, Target, name_of, open_file, paths_of


@dataclass(frozen=True)
class TrainOptions:
    """The options of `train` that are not a model's own settings, by their names."""

    momentum: float
    features: Input | None = None
    partition: Input | None = None
    folds: int | None = None
    predictions: str | None = None
    update: str | Model | None = None
    cluster: str | None = None


class Trained(NamedTuple):
    """A new model, with the files that it was made from and the run that made it."""

    header: Header
    model: Model
    sources: list[str | Path]
    result: Result[ModelSummary]


def train(
    run: Run,
    inputs: list[Input],
    target: Target,
    read_options: ReadOptions,
    settings: ModelSettings,
    options: TrainOptions,
) -> Trained:
    """Return the trained model, which has been written unless `target` is None."""
    _check_update(run, bool(options.update))
    _check_options(run, settings, options.folds)
    _check_training(settings, options.partition)
    old, old_name = options.update, options.update if isinstance(options.update, str) else None
    old = read_model(InputFile(old))[1] if isinstance(old, str) else old

    files = run.open(inputs)
    others = read_options.labels, options.features, options.partition, old_name, settings.backbone
    default = default_name(inputs[0], f"{old.model if old else settings.model}.joblib")
    output = run.output(target, default, [*files, *others]) if target else None
    predictions = None
    if options.folds and options.predictions and not old:
        predictions = run.output(options.predictions, options.predictions, [*files, *others])
    if predictions and output and predictions.path == output.path:
        raise UsageError("-o and --predictions name the same file")

    if old:
        reader = FlowReader(files, read_options.for_model(old.signature), run.progress, run.stats)
        model = recalibrate(old, old_name or "the model", reader, options.momentum, run.jobs)
        detections, given = None, {"update": old_name, "momentum": options.momentum}
    else:
        reader = FlowReader(files, _for_kind(read_options, settings), run.progress, run.stats)
        model, detections = _fit(run, reader, settings, options)
        artifacts = {"features": name_of(options.features), "partition": name_of(options.partition)}
        given = asdict(settings) | artifacts | {"folds": options.folds}
    model = replace(model, input_warnings=model.input_warnings + run.stats.all_warnings())
    run.stats.warnings += model.warnings()

    provenance = Provenance(reader.names, given | _for_kind(read_options, settings).settings())
    header = Header(Kind.MODEL, provenance)
    if output:  # The model takes its name last, as the run ends, so a failure writes neither.
        write_model(run.enter_context(output.open()), header, model)
    if predictions and detections is not None:
        _write_predictions(run, predictions, provenance, model, detections)
    result = Result(output, summarise_model(model), run.stats)
    return Trained(header, model, paths_of([*files, *others]), result)


def _for_kind(options: ReadOptions, settings: ModelSettings) -> ReadOptions:
    """Read a sequence beside the features only if this kind of model takes one."""
    reads = MODELS[settings.model].reads
    return replace(
        options,
        packets=options.packets if reads == "packets" else 0,
        actions=reads == "actions" and options.context is not False,
    )


def _fit(
    run: Run, reader: FlowReader, settings: ModelSettings, options: TrainOptions
) -> tuple[Model, pa.Table | None]:
    """Return the model and, with --folds, the detections of cross-validation."""
    kind, features, partition = MODELS[settings.model], options.features, options.partition
    pool = run.cluster(options.cluster) if options.cluster else None
    if not pool and kind.is_neural and run.jobs > 1:
        pool = run.processes()
    run.enter_context(restoring_torch_state())
    executor = FitExecutor(kind, run.jobs, run.progress, pool)
    config = TrainConfig(
        settings,
        Selection.read(open_artifact(open_file(features), Kind.FEATURES)) if features else None,
        Partition.read(open_file(partition)) if partition else None,
    )
    dataset = reader.dataset(kind.needs_attacks)
    has_labels = dataset.flows["label"].null_count < len(dataset.flows)
    if options.folds and not (has_labels or options.predictions):
        raise UsageError("--folds has nothing to measure without labels; add --predictions")
    model = ensemble.train(dataset, config, executor).model
    if not options.folds:
        return model, None
    detections, evaluation, fold_metrics = cross_validate(dataset, config, options.folds, executor)
    return replace(model, cross_validation=evaluation, fold_metrics=fold_metrics), detections


def _write_predictions(
    run: Run, output: Output, provenance: Provenance, model: Model, detections: pa.Table
) -> None:
    header, rows = Header(Kind.DETECTIONS, provenance), detections.to_batches(BATCH_ROWS)
    schema, voters = detections.schema, voters_of(model)
    write_table(output, header, schema, whole_flows(rows), details=voters, stats=run.stats)


def _check_update(run: Run, update: bool) -> None:
    if update:
        of_training = {each.name for each in fields(ModelSettings)} - {"device", "seed", "jobs"}
        others = "features partition folds profile packets context cluster exclude".split()
        reason = "does not apply to --update, which keeps the model as it is"
        run.refuse([*sorted(of_training), *others], reason)
    else:
        run.refuse(["momentum"], "needs --update")


def _check_options(run: Run, settings: ModelSettings, folds: int | None) -> None:
    run.refuse([] if folds else ["predictions"], "needs --folds")
    run.refuse([] if settings.tune else ["trials", "minutes"], "needs --tune")
    if settings.tune and settings.dense:
        raise UsageError("--tune searches for how to prune, so it cannot go with --dense")
    kind = MODELS[settings.model]
    foreign = {option for other in MODELS.values() for option in other.options} - {*kind.options}
    foreign |= set() if kind.reads == "packets" else {"packets"}
    foreign -= {"device"} if settings.device != "cuda" else set()
    run.refuse(sorted(foreign), f"does not apply to --model {settings.model}")
    if settings.tune and not kind.tuning_method:
        raise UsageError(f"--tune does not apply to --model {settings.model}")


def _check_training(settings: ModelSettings, partition: Input | None) -> None:
    if settings.training != ModelSettings.training and not partition:
        raise UsageError(f"--training {settings.training} needs --partition")
    if settings.training == "federated" and not MODELS[settings.model].is_neural:
        neural = ", ".join(name for name, kind in MODELS.items() if kind.is_neural)
        raise UsageError(f"--training federated averages weights, so it needs one of {neural}")
