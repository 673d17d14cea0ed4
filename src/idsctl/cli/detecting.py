"""The work of `idsctl detect`, on all its input or on what is new in it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pyarrow as pa

from idsctl._internal.arrays import Sums
from idsctl.artifacts.detections import detection_schema
from idsctl.artifacts.header import Header, Kind, Provenance
from idsctl.artifacts.tables import write_table
from idsctl.cli.run import Run
from idsctl.detection.drift import drift_warnings
from idsctl.detection.model_detector import ModelDetector, voters_of
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning, Scope, WarningType
from idsctl.errors import listing
from idsctl.features.signature import admitted, check_fit, outside_training, reading_for
from idsctl.files.input import InputFile
from idsctl.files.output import Output
from idsctl.flows.columns import METERED
from idsctl.flows.time import END_OF_TIME, time_spans
from idsctl.incremental.transaction import BusyError, StateTransaction
from idsctl.models.model import read_model
from idsctl.parallel.pool import ClusterContext
from idsctl.readers.checkpoint import Resume
from idsctl.readers.options import ReadOptions
from idsctl.readers.reader import FlowReader
from idsctl.readers.registry import NothingToReadError
from idsctl.readers.shards import FLOWS
from idsctl.reports.text import report
from idsctl.voting.verdicts import VoteCounter

_METERED = pa.schema({column.name: column.type for column in METERED})
_STUCK = 3600
"""Seconds after which another run is worth a mail from cron."""
_FIRST_LOOK = 1000
"""The flows after which a live pipe is first checked for drift. Its context starts empty."""


class Detecting:
    def __init__(
        self,
        run: Run,
        file: InputFile,
        controller: str | None,
        rate: float | None,
        asked: ReadOptions,
    ) -> None:
        _, model = read_model(file)
        self._model = model if rate is None else model.within(rate)
        self._detector = ModelDetector(self._model, controller, file.name)
        self._voters = voters_of(self._model, controller)
        self._reading = reading_for(self._model, asked)
        self._run, self._file, self._rate = run, file, rate
        given = {"model": file.name, "controller": controller, "false_alarm_rate": rate}
        self._settings = self._reading.settings() | given
        self._left: list[str] = []
        self._drift: dict[str, float] = {}
        self.attacks = 0

    def all_of(self, files: list[InputFile], target: Output, cluster: str | None) -> None:
        elsewhere = self._run.elsewhere(cluster, files, target)
        self._write(files, self._reading, target, self._settings, elsewhere)
        self._finish(target, self._run.stats)

    def what_is_new(self, inputs: list[str], state: str, directory: str, is_final: bool) -> None:
        try:
            with StateTransaction(state, directory) as shift:
                self._take_turn(shift, inputs, is_final)
        except BusyError as busy:
            tell = self._run.warn if busy.seconds > _STUCK else self._run.say
            tell(f"{busy}; anything new is left for the next")
            self._run.finish(None, self._summary(), RunStats())

    def _take_turn(self, shift: StateTransaction, inputs: list[str], is_final: bool) -> None:
        run, arrivals = self._run, shift.arrivals(inputs, self._file.argument, self._reading.rules)
        check = partial(check_fit, self._model)
        resume = Resume(shift.state.carry, is_final, bool(arrivals.waiting), check)
        self._left = [*map(str, arrivals.left)]
        arrivals.tell(run.stats)
        if self._left:
            run.say(f"Still being written, so left for later: {listing(self._left)}")

        output, stats = None, run.stats
        stats.pending = resume.carry.pending
        draft = shift.draft(arrivals, self._file.argument, self._reading.rules)
        settings = self._settings | shift.settings
        draft.path.unlink(missing_ok=True)  # A killed run may have left one.
        if has_work := bool(arrivals.files) or resume.has_overdue:
            shift.check_checkpoint()
            reading = replace(self._reading, resume=resume)
            with suppress(NothingToReadError):  # A stray file must not fail every run.
                self._write(arrivals.files, reading, draft, settings)
        if stats.damage and not draft.path.exists():
            self._write_damage(draft, settings)
        if stats.packets or stats.rows or stats.flows or stats.damage:
            output = Output(shift.commit(arrivals, self.attacks))
        elif has_work or arrivals.waiting != shift.state.waiting:
            draft.path.unlink(missing_ok=True)
            shift.record(arrivals)
        if recovered := shift.recovered:
            run.say(f"Delivered {recovered.path}, which an interrupted run had finished")
            self.attacks += recovered.attacks
        self._finish(output, stats)

    def _write(
        self,
        files: list[InputFile],
        reading: ReadOptions,
        target: Output,
        settings: dict[str, object],
        elsewhere: ClusterContext | None = None,
    ) -> None:
        flows = FlowReader(files, reading, self._run.progress, elsewhere, self._run.stats)
        election = VoteCounter(self._voters)
        is_live = any(file.is_live for file in files)  # Then nothing may wait in a queue.
        detector, jobs = self._detector, elsewhere.jobs if elsewhere else self._run.jobs
        batches = admitted(
            self._model,
            flows,
            lambda own, _, sums: detector.detect(own, 0 if is_live else jobs, sums),
        )

        def detections() -> Iterator[pa.RecordBatch]:
            voters, first, last = tuple(self._voters.skills), END_OF_TIME, 0
            for batch in batches:
                self.attacks += election.attacks(batch)
                ends = time_spans(batch)[1]
                first, last = min(first, int(ends.min())), max(last, int(ends.max()))
                if is_live and flows.sums[FLOWS] >= _FIRST_LOOK:
                    flows.stats.warn_early(self._warnings(flows.sums, Scope(voters)))
                yield batch
            scope = Scope(voters, *((first, last) if last else ()))
            flows.stats.warnings += self._warnings(flows.sums, scope)

        header = Header(Kind.DETECTIONS, Provenance(flows.names, settings))
        schema = detection_schema(flows.schema)
        write_table(
            target,
            header,
            schema,
            self._run.watching(detections(), flows.stats),
            details=self._voters,
            stats=flows.stats,
            watermark=flows.watermark,
        )

    def _write_damage(self, target: Output, settings: dict[str, object]) -> None:
        """Findings without a row, so that a report on the directory knows what was not examined."""
        header = Header(Kind.DETECTIONS, Provenance([], settings))
        schema = detection_schema(_METERED)
        write_table(target, header, schema, [], details=self._voters, stats=self._run.stats)

    def _warnings(self, sums: Sums, scope: Scope) -> Iterator[ResultWarning]:
        """The reasons to doubt the scores so far."""
        self._drift = self._detector.drift.features(sums)
        yield from drift_warnings(self._drift, scope)
        yield from outside_training(self._model, sums, scope)
        if self._rate is not None and not self._model.can_estimate_fpr(self._rate):
            yield ResultWarning(
                WarningType.CALIBRATION,
                f"{self._file.name}: calibrated on {self._model.calibrated_on:,} benign flows, "
                f"which are too few to promise a false-alarm rate of {self._rate:g}",
            )

    def _summary(self) -> dict[str, object]:
        return {
            "attacks": self.attacks,
            "drift": self._drift,
            "unfinished": self._left,
        }

    def _finish(self, output: Output | None, stats: RunStats) -> None:
        answer = report.found(self.attacks, stats) if output else "no new traffic"
        self._run.say(*report.account(stats), answer)
        if stats.pending:
            self._run.say("Flows that may go on wait for the next run, or for --flush.")
        self._run.finish(output, self._summary(), stats)
