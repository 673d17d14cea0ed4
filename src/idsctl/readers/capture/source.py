"""Captures as a source of flows, sensor by sensor."""

import copy
import time
from collections.abc import Iterator
from typing import Self

import pyarrow as pa

from idsctl.diagnostics.stats import RunStats
from idsctl.errors import InputError, listing
from idsctl.files.input import InputFile
from idsctl.flows.columns import with_context
from idsctl.flows.origin import CAPTURE, FlowOrigin, Profile
from idsctl.flows.time import Watermark
from idsctl.parallel.pool import Pool
from idsctl.readers.capture.frames import FrameReader
from idsctl.readers.capture.meter import flow_features
from idsctl.readers.capture.pipeline import Arrival, CapturePipeline, arrivals
from idsctl.readers.capture.rotation import Rotation
from idsctl.readers.checkpoint import DAY, CaptureState, Resume
from idsctl.readers.options import ReadOptions


def open_source(
    files: list[InputFile], options: ReadOptions, resume: Resume | None
) -> "CaptureSource":
    """Open capture files as one source, since flows may run on from one file into the next."""
    return CaptureSource(files, options, resume)


def is_truncated(file: InputFile) -> bool:
    """Whether the capture ends within a packet."""
    stats = RunStats()
    for _ in FrameReader(file, stats):
        pass
    return bool(stats.notes or stats.damage)


class CaptureSource:
    awaits_context = False

    def __init__(
        self, files: list[InputFile], reading: ReadOptions, resume: Resume | None = None
    ) -> None:
        """Either one pipe, or any number of files."""
        self.name = listing([file.name for file in files], most=3) or "the open flows"
        metered = flow_features.schema(with_early_packets=reading.packets > 0)
        self.schema = with_context(metered) if reading.adds_context else metered
        self.origin = FlowOrigin(
            CAPTURE, reading.profile or Profile.STANDARD, packets=reading.packets
        )
        self._files, self._resume, self._adds_context = files, resume, reading.adds_context
        self._is_live = any(file.is_live for file in files)
        self.watermark = Watermark() if self._is_live else None
        # A thread that waits for a decompressor's input could not be stopped.
        self._threaded = reading.jobs > 1 and all(file.is_live or file.path for file in files)

    def apart(self, stats: RunStats, pool: Pool) -> list[Self]:
        """A source for each sensor's files. One after the other, they give the same flows."""
        if len(self._files) == 1:
            return [self]
        sources = []
        for files in Rotation(self._files, stats).runs(pool):
            sources.append(copy.copy(self))
            sources[-1]._files = files
        return sources

    def batches(self, stats: RunStats) -> Iterator[pa.RecordBatch]:
        for flows in self._of_each_sensor(stats):
            count = 0
            for batch in flows:
                count += len(batch)
                yield batch
            stats.list_input(count)

    def _of_each_sensor(self, stats: RunStats) -> Iterator[Iterator[pa.RecordBatch]]:
        if self._is_live:
            yield self._of_pipe(stats)
            return
        rotation = Rotation(self._files, stats)
        if resume := self._resume:
            yield from self._resumed(rotation, resume, stats)
        while rotation.has_more:
            yield self._of_files(rotation, None, stats)

    def _resumed(
        self, rotation: Rotation, resume: Resume, stats: RunStats
    ) -> Iterator[Iterator[pa.RecordBatch]]:
        carry = resume.carry
        rests, carry.captures = sorted(carry.captures, key=lambda it: -it.tail.end), []
        rotation.finished += (rest.tail for rest in rests)
        for number, rest in enumerate(rests, start=1):
            rotation.waiting = [each.tail for each in rests[number:]]
            fits = rest.origin == self.origin
            is_over = rotation.has_left_behind(rest.tail)
            if rest.pending and not fits:
                raise InputError(
                    "this model meters captures otherwise than the one that left flows open; "
                    "run that one with --flush first"
                )
            is_due = resume.is_overdue(rest) or (rest.pending and is_over)
            if fits and (is_due or rotation.continues(rest.tail)):
                yield self._of_files(rotation, rest, stats)
            elif rest.pending or (fits and not is_over and time.time() - rest.heard < DAY):
                carry.captures.append(rest)

    def _of_pipe(self, stats: RunStats) -> Iterator[pa.RecordBatch]:
        sensor = CapturePipeline(self.origin, self._adds_context, watermark=self.watermark)
        for flows in sensor.read(arrivals(self._files[0], stats), True, self._threaded):
            stats.warn_early(sensor.warnings(self.name))
            yield flows
        yield from sensor.finish(self._threaded)
        stats.warnings += sensor.warnings(self.name)

    def _of_files(
        self, rotation: Rotation, rest: CaptureState | None, stats: RunStats
    ) -> Iterator[pa.RecordBatch]:
        sensor, before = (
            CapturePipeline(self.origin, self._adds_context, self._resume, rest),
            rest.tail if rest else None,
        )
        yield from sensor.read(map(Arrival, rotation.follow(before)), False, self._threaded)
        resume, tail = self._resume, rotation.tail
        if resume and tail and not rotation.has_left_behind(tail):
            is_ending = resume.is_final or tail is before
            yield from sensor.finish(self._threaded) if is_ending else sensor.pause()
            resume.carry.captures.append(sensor.rest(tail))
        else:
            yield from sensor.finish(self._threaded)
        stats.warnings += sensor.warnings(self.name)
