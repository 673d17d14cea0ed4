"""A model's signature: the flows that it can score, and the check that flows fit it."""

from dataclasses import dataclass

import pyarrow as pa

from idsctl._internal.arrays import is_number
from idsctl.errors import InputError, listing
from idsctl.features.encoding import Encoding
from idsctl.features.sequences import Sequence
from idsctl.flows.columns import by_name, has_context, name_key
from idsctl.flows.origin import CAPTURE, PREPARED, UNKNOWN_LAYOUT, FlowOrigin


@dataclass(frozen=True)
class Signature:
    """What a model was trained on, and so requires. Nothing is filled in to make flows fit."""

    origin: FlowOrigin
    encoding: Encoding
    classes: list[str]

    def check(self, schema: pa.Schema, origin: FlowOrigin, name: str) -> None:
        """Raise InputError unless flows with this schema and origin can be scored."""
        self.check_profile(origin, name)
        self._check_features(schema, name)
        if self.encoding.sequence:
            _check_sequence(self.encoding.sequence, schema, origin, name)

    def check_profile(self, origin: FlowOrigin, name: str) -> None:
        """Refuse flows that were metered otherwise, since all their counts differ in meaning."""
        if origin.profile == self.origin.profile:
            return
        way_out = "train one on input of this kind"
        if origin.layout in (CAPTURE, PREPARED) and self.origin.profile:
            way_out = f"give the capture itself, or prepare it with --profile {self.origin.profile}"
        elif origin.layout == UNKNOWN_LAYOUT:
            way_out += ", or, if these are prepared flows, give them with their pandas attrs"
        raise InputError(
            f"{name}: holds {origin.describe()}, but the model learned from "
            f"{self.origin.describe()} ({self.origin.layout}); {way_out}"
        )

    def check_values(self, flows: pa.RecordBatch, name: str) -> None:
        """Refuse numbers where the model knows names, or the reverse.

        Every value would be unseen, which is as good as filling the column with zeros.
        """
        for feature, known in self.encoding.categories.items():
            found = by_name(flows, [feature])[0].drop_null().cast(pa.string()).unique().to_pylist()
            if found and known and not {*map(str.isdigit, found)} & {*map(str.isdigit, known)}:
                raise InputError(
                    f"{name}: {feature} has values such as {found[0]}, but the model learned "
                    f"values such as {known[-1]}; write them alike, or train on input of this kind"
                )

    def _check_features(self, schema: pa.Schema, name: str) -> None:
        features, categories = self.encoding.features, self.encoding.categories
        types = {name_key(field.name): field.type for field in schema}
        if missing := [feature for feature in features if name_key(feature) not in types]:
            way_out = "add them, or train a model without them"
            if all(has_context([feature]) for feature in missing):
                way_out = "prepare the flows with --context, or train with --no-context"
            raise InputError(
                f"{name}: the model needs columns that are missing here: {listing(missing)}; "
                f"{way_out}"
            )
        for feature in features:
            if feature not in categories and not is_number(types[name_key(feature)]):
                raise InputError(f"{name}: the model needs numbers in {feature}, but it holds none")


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
