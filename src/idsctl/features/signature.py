"""Whether a model may judge some flows at all."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import Sums, is_number
from idsctl.diagnostics.warnings import ResultWarning, Scope, WarningType
from idsctl.errors import InputError, listing
from idsctl.features.sequences import Sequence
from idsctl.flows.columns import by_name, has_context, name_key
from idsctl.flows.origin import CAPTURE, FlowOrigin, Profile
from idsctl.models.model import Model
from idsctl.readers.options import ReadOptions
from idsctl.readers.reader import FlowReader
from idsctl.readers.shards import Batches, Handler

_LONE = "lone packets"


def reading_for(model: Model, reading: ReadOptions) -> ReadOptions:
    """Input is to be read as the model's training data was."""
    sequence = model.sequence
    return replace(
        reading,
        benign=reading.benign or model.origin.benign,
        profile=model.origin.profile,
        packets=sequence.length if sequence and sequence.is_of_packets else 0,
        actions=sequence is not None and not sequence.is_of_packets,
        context=has_context(model.features),
        expected=model.encoding,
        classes=model.classes,
        usual_label_column=model.origin.label_column,
    )


def admitted(model: Model, flows: FlowReader, handle: Handler | None = None) -> Batches:
    """As `flows.batches`, for flows that the model can judge."""
    check_fit(model, flows.schema, flows.origin, flows.name)
    return flows.batches(partial(_checked, model.categories, handle))


def outside_training(model: Model, sums: Sums, scope: Scope) -> Iterator[ResultWarning]:
    """Warn of the admitted flows, so far, that the model's training data cannot have held."""
    is_cic = model.origin.profile == Profile.CIC_LEGACY and model.origin.layout != CAPTURE
    if is_cic and (lone := sums[_LONE]):
        yield ResultWarning(
            WarningType.OUTSIDE_TRAINING,
            f"{lone:,} flows of one packet are outside the training data, since CICFlowMeter "
            "drops such flows; their scores are not to be trusted",
            scope,
        )


def check_fit(model: Model, schema: pa.Schema, origin: FlowOrigin, name: str) -> None:
    """Refuse flows that the model cannot judge. Nothing is ever filled in to make them fit."""
    if origin.profile != model.origin.profile:
        way_out = "train one on input of this kind"
        if origin.layout == CAPTURE and model.origin.profile:
            way_out = (
                f"give the capture itself, or prepare it with --profile {model.origin.profile}"
            )
        raise InputError(
            f"{name}: holds {origin.describe()}, but the model learned from "
            f"{model.origin.describe()} ({model.origin.layout}); {way_out}"
        )
    columns = {name_key(field.name): field for field in schema}
    if missing := [feature for feature in model.features if name_key(feature) not in columns]:
        way_out = "add them, or train a model without them"
        if all(has_context([feature]) for feature in missing):
            way_out = "prepare the flows with --context, or train with --no-context"
        raise InputError(
            f"{name}: the model needs columns that are missing here: {listing(missing)}; {way_out}"
        )
    for feature in model.features:
        if feature not in model.categories and not is_number(columns[name_key(feature)].type):
            raise InputError(f"{name}: the model needs numbers in {feature}, but it holds none")
    if model.sequence:
        _check_sequence(model.sequence, schema, origin, name)


def _check_sequence(sequence: Sequence, schema: pa.Schema, origin: FlowOrigin, name: str) -> None:
    if not sequence.is_of_packets and not sequence.is_in(schema):
        raise InputError(
            f"{name}: the model reads each host's last flows, which takes times, addresses and "
            "ports; give input that has them, or train with --no-context"
        )
    if sequence.is_of_packets and not (
        origin.packets >= sequence.length and sequence.is_in(schema)
    ):
        raise InputError(
            f"{name}: the model reads the first {sequence.length} packets of each flow; "
            f"give the capture itself, or prepare it with --packets {sequence.length}"
        )


def _checked(
    categories: dict[str, list[str]], handle: Handler | None, flows: Batches, name: str, sums: Sums
) -> Batches:
    def passed() -> Batches:
        for index, batch in enumerate(flows):
            if index == 0:
                _check_notation(categories, batch, name)
            if "total_packets" in batch.column_names and is_number(batch["total_packets"].type):
                sums[_LONE] += pc.equal(batch["total_packets"], 1).true_count
            yield batch

    return handle(passed(), name, sums) if handle else passed()


def _check_notation(categories: dict[str, list[str]], flows: pa.RecordBatch, name: str) -> None:
    """Refuse numbers where the model knows names, or the reverse. Every value would be unseen,
    which is as good as filling the column with zeros."""
    for feature, known in categories.items():
        found = by_name(flows, [feature])[0].drop_null().cast(pa.string()).unique().to_pylist()
        if found and known and not {*map(str.isdigit, found)} & {*map(str.isdigit, known)}:
            raise InputError(
                f"{name}: {feature} has values such as {found[0]}, but the model learned "
                f"values such as {known[-1]}; write them alike, or train on input of this kind"
            )
