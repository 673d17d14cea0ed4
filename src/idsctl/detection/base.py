"""The detector protocol: flows go in, and scores and findings come out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from idsctl.findings import Finding


class Detector(Protocol):
    """Anything that looks for attacks in a stream of flows.

    It yields a `Finding` for each conclusion about a flow, a pair of hosts or a host. A model also
    scores every flow, and yields those scores as batches of detections. A detector must survive
    pickling, since each piece of work on a cluster gets a copy.
    """

    name: str
    """The key under which its state is saved."""

    def update(self, flows: pa.RecordBatch) -> Iterable[Finding | pa.RecordBatch]:
        """Take the next flows, and yield whatever can be concluded by now."""

    def flush(self, is_final: bool) -> Iterable[Finding | pa.RecordBatch]:
        """Yield what has been held back. Unless `is_final`, more flows may follow later."""

    def state(self) -> bytes:
        """Return what it has gathered, for the next incremental run or a cluster's client."""

    def merge(self, state: bytes) -> None:
        """Add what another copy has gathered."""


def run_detectors(
    detectors: Sequence[Detector],
    flows: Iterable[pa.RecordBatch],
    findings: list[Finding],
    is_final: bool = True,
) -> Iterator[pa.RecordBatch]:
    """Give every detector the flows. Yield the detections, and add the findings to `findings`."""

    def results() -> Iterator[Finding | pa.RecordBatch]:
        for batch in flows:
            for detector in detectors:
                yield from detector.update(batch)
        for detector in detectors:
            yield from detector.flush(is_final)

    for result in results():
        if isinstance(result, Finding):
            findings.append(result)
        else:
            yield result
