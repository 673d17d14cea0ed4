"""Voting on several live streams, which may never end.

A flow is decided as soon as every sensor has scored it, or else once the watermarks say that no
more of it will come. Each stream has its own reader, so that a slow sensor holds up no other.
"""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.artifacts.detections import Voters
from idsctl.diagnostics.progress import silent
from idsctl.diagnostics.warnings import ResultWarning
from idsctl.flows.time import END_OF_TIME, MICROSECONDS, Watermark, time_spans
from idsctl.voting import flow_keys, flow_matching
from idsctl.voting.config import VoteConfig
from idsctl.voting.join import DetectionSource, Join

_ROUND = 0.5
"""Seconds between looks at what can be decided."""
_GRACE = 60 * MICROSECONDS
"""By how much one sensor's view of a flow may outlast another's."""
_STALLED = 60.0
"""Seconds of silence after which a sensor is no longer waited for."""
_MAX_HELD = 1 << 19
"""Detections. With more, a sensor that is ahead of the others, as in a replay, has to wait."""


@dataclass(eq=False)
class _Sensor:
    name: str
    held: pa.RecordBatch
    settled: int = 0
    last_seen: float = field(default_factory=time.monotonic)
    is_open: bool = True
    has_room: threading.Event = field(default_factory=threading.Event)


_Message: TypeAlias = pa.RecordBatch | int | BaseException | None
"""What a reader sends: detections, a watermark, a failure, or the end."""


class LiveJoin:
    """Joins live streams of detections, deciding each flow as soon as it can."""

    def __init__(
        self, schema: pa.Schema, voters: Voters, config: VoteConfig, watermarks: list[Watermark]
    ) -> None:
        self.warnings: list[ResultWarning] = []
        self._schema, self._voters, self._config = schema, voters, config
        self._watermarks = watermarks
        self._messages: SimpleQueue[tuple[_Sensor, _Message]] = SimpleQueue()

    def verdicts(self, streams: list[DetectionSource]) -> Iterator[pa.RecordBatch]:
        """Yield verdicts until every stream has ended."""
        nothing = pa.RecordBatch.from_pylist([], self._schema)
        sensors = [_Sensor(stream.name, nothing) for stream in streams]
        for arguments in zip(sensors, streams, self._watermarks, strict=True):
            threading.Thread(target=self._read, args=arguments, daemon=True).start()
        while any(sensor.is_open for sensor in sensors):
            for sensor in sensors:
                is_full = len(sensor.held) > _MAX_HELD and sensor.settled > _settled(sensors)
                sensor.has_room.clear() if is_full else sensor.has_room.set()
            self._receive(sensors)
            join = Join(self._schema, self._voters, self._config, 1, silent)
            yield from join.verdicts([*self._take_decidable(sensors)])
            self.warnings = self.warnings or join.warnings

    def _read(self, sensor: _Sensor, stream: DetectionSource, watermark: Watermark) -> None:
        watermark.advance = lambda settled: self._messages.put((sensor, settled))
        try:
            for batch in stream.batches:
                self._messages.put((sensor, batch))
                sensor.has_room.wait()
            self._messages.put((sensor, None))
        except Exception as error:
            self._messages.put((sensor, error))

    def _receive(self, sensors: list[_Sensor]) -> None:
        """Take messages for one round, and then for as long as more are waiting."""
        until, arrived = time.monotonic() + _ROUND, {each: [each.held] for each in sensors}
        while any(sensor.is_open for sensor in sensors):
            try:
                sensor, message = self._messages.get(timeout=max(0, until - time.monotonic()))
            except Empty:
                break
            sensor.last_seen = time.monotonic()
            if isinstance(message, BaseException):
                raise message
            if isinstance(message, int):
                sensor.settled = message
            elif message is None:
                sensor.is_open = False
            else:
                arrived[sensor].append(message)
        for sensor, batches in arrived.items():
            sensor.held = pa.concat_batches(batches)

    def _take_decidable(self, sensors: list[_Sensor]) -> Iterator[DetectionSource]:
        held = pa.concat_batches([sensor.held for sensor in sensors])
        if not len(held):
            return
        skew, (starts, ends) = round(self._config.skew * MICROSECONDS), time_spans(held)
        chains = flow_matching.chains(
            flow_keys.keys(held, self._voters.profile), starts, ends, skew
        )
        of_each = np.split(chains, np.cumsum([len(sensor.held) for sensor in sensors])[:-1])

        is_decidable = _are_complete(of_each, chains.max() + 1)
        is_recent = ends > _settled(sensors) - skew - _GRACE
        is_decidable |= np.bincount(chains, is_recent) == 0
        for sensor, own in zip(sensors, of_each, strict=True):
            ready, sensor.held = (sensor.held.filter(is_decidable[own] == it) for it in (1, 0))
            yield DetectionSource(sensor.name, len(ready), [ready] if len(ready) else [])


def _settled(sensors: list[_Sensor]) -> int:
    lately = time.monotonic() - _STALLED
    awaited = (each.settled for each in sensors if each.is_open and each.last_seen > lately)
    return min(awaited, default=END_OF_TIME)


def _are_complete(chains_of_each: list[Array], count: int) -> Array:
    """Whether every sensor has equally many detections in each chain."""
    counts = np.array([np.bincount(own, minlength=count) for own in chains_of_each])
    are_equal: Array = (counts == counts[0]).all(axis=0)
    return are_equal
