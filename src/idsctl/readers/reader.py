"""Any mix of inputs as one stream of flows. Every command that takes flows comes through here."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Sums, is_number
from idsctl.diagnostics.progress import Progress, silent
from idsctl.diagnostics.stats import RunStats
from idsctl.errors import InputError, listing
from idsctl.features.compressed_table import CompressedTable
from idsctl.features.dataset import Dataset, check_classes
from idsctl.files.input import InputFile, track_progress
from idsctl.flows.columns import (
    ACTIONS,
    CONTEXT,
    allows_context,
    has_context,
    name_key,
    with_context,
)
from idsctl.flows.labels import LabelNormalizer, with_labels
from idsctl.flows.origin import CAPTURE, UNKNOWN_LAYOUT, FlowOrigin
from idsctl.flows.time import Watermark
from idsctl.parallel.pool import ClusterContext
from idsctl.readers.checkpoint import Resume
from idsctl.readers.label_rules import LabelRules
from idsctl.readers.options import ReadOptions
from idsctl.readers.registry import open_sources
from idsctl.readers.shards import (
    FLOWS,
    Batches,
    Handler,
    Treatment,
    awaits_actions,
    read_lot,
    waits,
)
from idsctl.readers.source import Source


class FlowReader:
    """The flows of several inputs, one after the other, with the columns they share."""

    def __init__(
        self,
        files: list[InputFile],
        reading: ReadOptions,
        progress: Progress = silent,
        elsewhere: ClusterContext | None = None,
        stats: RunStats | None = None,
    ) -> None:
        """`stats` may tell of files that were passed over before these were opened."""
        reading = replace(reading, jobs=elsewhere.jobs) if elsewhere else reading
        self.stats = stats or RunStats()
        """Complete once the batches are used up, as are the sums."""
        self.sums: Sums = defaultdict(int)
        check = partial(_check_fit, reading, reading.resume) if reading.resume else None
        self.sources = open_sources(files, reading, self.stats, check)
        self.names = [file.name for file in files]
        self.name = listing([source.name for source in self.sources], most=3)
        self.origin = _common_origin(self.sources)
        self.schema = self._shared_columns(reading)
        self._check_metering(reading)
        self._files, self._reading = files, reading
        self._progress, self._elsewhere = progress, elsewhere
        self._rules = (
            LabelRules(reading.rules, reading.benign, self.origin.profile)
            if reading.rules
            else None
        )
        if self._rules:
            self._rules.check_columns(self.schema, self.name)

    def batches(self, handle: Handler | None = None) -> Batches:
        """The flows, or what `handle` makes of them where they are read."""
        treat = Treatment(self._reading, self.schema, self._rules, handle)
        spellings = LabelNormalizer(self._reading.classes)
        for batch in chain.from_iterable(self._of_each_source(treat)):
            yield with_labels(batch, spellings.merge(batch["label"], self.name))
        self.stats.flows = self.sums[FLOWS]
        self.stats.notes = _gathered(self.stats.notes, self.names)
        if resume := self._reading.resume:  # These are but some of the flows.
            self.stats.pending = resume.carry.pending
            return
        if not self.stats.flows:
            self._explain_no_flows()
        if self._rules:
            self._rules.check_all_matched(self.sums)

    @property
    def watermark(self) -> Watermark | None:
        """That of a lone, live pipe of packets or of flows that were metered from one."""
        is_live = [file.is_live for file in self._files] == [True]
        is_live &= not waits(self.sources[0], self._reading)
        return self._reading.watermark if is_live and self.origin.layout == CAPTURE else None

    def dataset(self, needs_attacks: bool = True) -> Dataset:
        """Read the flows into memory, to learn from: the labelled ones, if it needs attacks."""
        flows = CompressedTable.of(self.batches(), self.schema)
        numbers, sizes = zip(*self.stats.flows_by_input, strict=True)
        # Resized, since another tool may have taken rows from an artifact or added some.
        inputs = np.resize(np.repeat(numbers, sizes), len(flows))
        if needs_attacks:
            labels = flows["label"]
            self.stats.skip("no label", labels.null_count)
            self.stats.flows -= labels.null_count
            check_classes(self.name, labels.drop_null())
            is_labelled = labels.is_valid().to_numpy()
            flows, inputs = flows.filter(is_labelled), inputs[is_labelled]
        return Dataset.of(self.name, flows, self.origin, inputs)

    def _of_each_source(self, treat: Treatment) -> Iterator[Batches]:
        how = self.sources, treat, self.stats, self.sums, self._progress
        if self._elsewhere:
            from idsctl.readers.distributed import read_elsewhere  # numba is slow to import.

            return read_elsewhere(*how, self._elsewhere)
        track_progress(self._files, "Reading", self._progress)
        return read_lot(*how)

    def _check_metering(self, reading: ReadOptions) -> None:
        if reading.expected:  # Then the model chose, and admits or refuses the flows itself.
            return
        if reading.profile not in (None, self.origin.profile):
            raise InputError(
                f"{self.name}: holds {self.origin.describe()}, and flows cannot be cut again; "
                f"--profile {reading.profile} needs the captures"
            )
        if reading.packets not in (0, self.origin.packets):
            raise InputError(
                f"{self.name}: holds flows with {self.origin.packets} packets each, "
                f"and --packets {reading.packets} needs the captures"
            )
        if reading.context and not has_context(self.schema.names):
            raise InputError(
                f"{self.name}: --context needs times, addresses and ports, in a known layout"
                if not allows_context(self.schema) or self.origin.layout == UNKNOWN_LAYOUT
                else f"{self.name}: these flows are already prepared; give --context to "
                "`idsctl prepare`, with the original input"
            )

    def _shared_columns(self, reading: ReadOptions) -> pa.Schema:
        columns: dict[str, list[pa.Field]] = {}
        for source in self.sources:
            for field in _offered(source, reading):
                columns.setdefault(name_key(field.name), []).append(field)
        shared, lost = [], []
        for fields in columns.values():
            kinds = {field.type for field in fields} - {pa.null()} or {pa.float64()}
            if len(fields) == len(self.sources) and (len(kinds) == 1 or all(map(is_number, kinds))):
                shared.append((fields[0].name, kinds.pop() if len(kinds) == 1 else pa.float64()))
            else:
                lost.append(fields[0].name)
        if lost and {name for name, _ in shared} == {"flow_id", "label"}:
            raise InputError(f"{self.name}: these have no column in common; read them apart")
        if lost:
            self.stats.notes.append(f"left out, as not alike in every input: {listing(lost, 30)}")
        return pa.schema(shared)

    def _explain_no_flows(self) -> None:
        skipped = [f"{reason} ({count:,})" for reason, count in self.stats.skipped.items()]
        if self.stats.damage:
            raise InputError(f"{self.stats.damage[0]}; no flow could be read")
        if skipped:
            raise InputError(f"{self.name}: no flows, since all was skipped: {listing(skipped)}")
        self.stats.notes.append(f"{self.name}: holds no traffic at all")


def _check_fit(reading: ReadOptions, resume: Resume, source: Source) -> None:
    resume.check(pa.schema(_offered(source, reading)), source.origin, source.name)


def _offered(source: Source, reading: ReadOptions) -> list[pa.Field]:
    """The columns that a source will have, less any context that is not wanted."""
    schema, unwanted = source.schema, set()
    if source.awaits_context:
        schema = with_context(schema)
    elif awaits_actions(source, reading):
        *others, label = (field for field in schema if field.name != ACTIONS.name)
        schema = pa.schema([*others, (ACTIONS.name, ACTIONS.type), label])
    if reading.context is False:
        unwanted = {column.name for column in (CONTEXT if reading.actions else (*CONTEXT, ACTIONS))}
    return [field for field in schema if field.name not in unwanted]


def _gathered(notes: list[str], files: list[str]) -> list[str]:
    """Say once what holds of several files."""
    known = set(files)
    subjects: dict[str, list[str]] = defaultdict(list)
    for note in notes:
        file, _, remark = note.partition(": ")
        subjects[remark if file in known else note] += [file] if file in known else []
    return [
        f"{listing(sorted({*who}), 3)}: {note}" if who else note for note, who in subjects.items()
    ]


def _common_origin(sources: list[Source]) -> FlowOrigin:
    first = sources[0]
    for other in sources:
        if other.origin.profile != first.origin.profile:
            raise InputError(
                f"{other.name} holds {other.origin.describe()}, but {first.name} holds "
                f"{first.origin.describe()}; their counts differ in meaning, so read them apart"
            )
    origins = [source.origin for source in sources]
    layouts = sorted({origin.layout for origin in origins})
    return FlowOrigin(
        layout=UNKNOWN_LAYOUT if UNKNOWN_LAYOUT in layouts else " and ".join(layouts),
        profile=first.origin.profile,
        label_column=next((origin.label_column for origin in origins if origin.label_column), None),
        benign=sorted({name for origin in origins for name in origin.benign}),
        packets=min(origin.packets for origin in origins),
    )
