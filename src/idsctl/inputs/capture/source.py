"""Captures as a source of flows, sensor by sensor."""

import copy
import time
from collections.abc import Iterator
from typing import Self

import pyarrow as pa

from idsctl.artifacts.files import InputFile
from idsctl.artifacts.totals import Totals
from idsctl.errors import InputError, listing
from idsctl.flows.columns import with_context
from idsctl.flows.origin import CAPTURE, Origin, Profile
from idsctl.inputs.capture.live import Arrival, arrivals
from idsctl.inputs.capture.metering import measures
from idsctl.inputs.capture.rotation import Rotation
from idsctl.inputs.capture.sensor import Sensor
from idsctl.inputs.carry import DAY, CaptureRest, Resuming
from idsctl.inputs.reading import Reading
from idsctl.parallel import Pool


class CaptureSource:
    awaits_context = False

    def __init__(self, files: list[InputFile], reading: Reading) -> None:
        """Either one pipe, or any number of files."""
        self.name = listing([file.name for file in files], most=3) or "the open flows"
        metered = measures.schema(with_early_packets=reading.packets > 0)
        self.schema = with_context(metered) if reading.adds_context else metered
        self.origin = Origin(CAPTURE, reading.profile or Profile.STANDARD, packets=reading.packets)
        self._files, self._reading = files, reading
        self._is_live = any(file.is_live for file in files)
        # A thread that waits for a decompressor's input could not be stopped.
        self._threaded = reading.jobs > 1 and all(file.is_live or file.path for file in files)

    def apart(self, totals: Totals, pool: Pool) -> list[Self]:
        """A source for each sensor's files. One after the other, they give the same flows."""
        if len(self._files) == 1:
            return [self]
        sources = []
        for files in Rotation(self._files, totals).runs(pool):
            sources.append(copy.copy(self))
            sources[-1]._files = files
        return sources

    def batches(self, totals: Totals) -> Iterator[pa.RecordBatch]:
        for flows in self._of_each_sensor(totals):
            count = 0
            for batch in flows:
                count += len(batch)
                yield batch
            totals.list_input(count)

    def _of_each_sensor(self, totals: Totals) -> Iterator[Iterator[pa.RecordBatch]]:
        if self._is_live:
            yield self._of_pipe(totals)
            return
        rotation = Rotation(self._files, totals)
        if resuming := self._reading.resuming:
            yield from self._resumed(rotation, resuming, totals)
        while rotation.has_more:
            yield self._of_files(rotation, None, totals)

    def _resumed(
        self, rotation: Rotation, resuming: Resuming, totals: Totals
    ) -> Iterator[Iterator[pa.RecordBatch]]:
        carry = resuming.carry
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
            is_due = resuming.is_overdue(rest) or (rest.pending and is_over)
            if fits and (is_due or rotation.continues(rest.tail)):
                yield self._of_files(rotation, rest, totals)
            elif rest.pending or (fits and not is_over and time.time() - rest.heard < DAY):
                carry.captures.append(rest)

    def _of_pipe(self, totals: Totals) -> Iterator[pa.RecordBatch]:
        sensor = Sensor(self.origin, self._reading)
        for flows in sensor.read(arrivals(self._files[0], totals), True, self._threaded):
            totals.warn_early(sensor.warnings(self.name))
            yield flows
        yield from sensor.finish(self._threaded)
        totals.warnings += sensor.warnings(self.name)

    def _of_files(
        self, rotation: Rotation, rest: CaptureRest | None, totals: Totals
    ) -> Iterator[pa.RecordBatch]:
        sensor, before = Sensor(self.origin, self._reading, rest), rest.tail if rest else None
        yield from sensor.read(map(Arrival, rotation.follow(before)), False, self._threaded)
        resuming, tail = self._reading.resuming, rotation.tail
        if resuming and tail and not rotation.has_left_behind(tail):
            is_ending = resuming.is_final or tail is before
            yield from sensor.finish(self._threaded) if is_ending else sensor.pause()
            resuming.carry.captures.append(sensor.rest(tail))
        else:
            yield from sensor.finish(self._threaded)
        totals.warnings += sensor.warnings(self.name)
