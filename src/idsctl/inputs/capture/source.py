"""A capture as a source of flows."""

import time
from collections.abc import Iterator

import pyarrow as pa

from idsctl.arrays import Array
from idsctl.artifacts.files import InputFile
from idsctl.artifacts.totals import Totals
from idsctl.flows.origin import STANDARD, Origin
from idsctl.inputs.capture import measures
from idsctl.inputs.capture.meter import MOST_OPEN_FLOWS, End, Meter
from idsctl.inputs.capture.packets import PacketReader
from idsctl.parallel import ordered_map

_PIPE_PATIENCE = 1.0
"""Seconds for which ended flows from a pipe may wait for their batch to fill."""


class CaptureSource:
    schema = measures.SCHEMA
    origin = Origin("capture", STANDARD)

    def __init__(self, file: InputFile, jobs: int) -> None:
        self.name = file.name
        self._file = file
        self._jobs = jobs

    def batches(self, totals: Totals) -> Iterator[pa.RecordBatch]:
        written_early = 0
        for flows in self._ended_flows(totals):
            if len(flows):
                written_early += int((flows["end_reason"] == End.TABLE_FULL).sum())
                yield measures.to_batch(flows)
        if written_early:
            totals.notes.append(
                f"{self.name}: over {MOST_OPEN_FLOWS:,} flows were open at once, "
                f"so {written_early:,} were ended early"
            )

    def _ended_flows(self, totals: Totals) -> Iterator[Array]:
        meter, packets = Meter(), PacketReader(self._file, totals)
        if self._file.path:  # One thread reads and decodes while another meters.
            metering = min(1, self._jobs - 1)
            for ended in ordered_map(lambda batch: list(meter.feed(batch)), packets, metering):
                yield from ended
        else:
            last_taken = time.monotonic()
            for batch in packets:
                yield from meter.feed(batch)
                if time.monotonic() - last_taken > _PIPE_PATIENCE:
                    last_taken = time.monotonic()
                    yield meter.take_ended()
        yield from meter.finish()
