"""Counting a stream of flows: their classes, and the time that they span.

One summary for each kind of artifact. Every format is rendered from these.
"""

from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from idsctl.evaluation.evaluator import Evaluation
from idsctl.feature_selection.result import Selection
from idsctl.flows.origin import FlowOrigin
from idsctl.incidents.incident import Host, Incident
from idsctl.reports.counters import ClassCounts, Period
from idsctl.reports.model_summary import ModelSummary
from idsctl.reports.vote_stats import Overruled, VoterRecord
from idsctl.topology.subnets import Motion, Subnets


@dataclass(frozen=True)
class FlowsSummary:
    flows: int
    layout: str
    profile: str | None
    columns: list[str]
    classes: dict[str, int]
    unlabelled: int
    first: datetime | None
    last: datetime | None


@dataclass(frozen=True)
class ControllerLoad:
    subnets: int
    nodes: int


@dataclass(frozen=True)
class SubnetsSummary:
    """If nodes move, the subnets are those at the start."""

    source: str
    nodes: int
    subnets: int
    largest_subnet: int
    lone_nodes: int
    """Nodes that are a subnet by themselves."""
    controllers: dict[str, ControllerLoad]
    gateway: str | None
    longest_route: int
    messages: dict[str, int]
    motion: Motion | None


@dataclass(frozen=True)
class Timeline:
    """Flows by their start, in steps of equal length."""

    start: datetime
    step: int
    """Seconds."""
    flows: list[int]
    attacks: dict[str, list[int]]


@dataclass(frozen=True)
class VerdictsSummary:
    flows: int
    attacks: int
    allowed: int
    """Convicted flows that an allowance covers. They count in nothing else but `evaluation`."""
    undecided: int
    """For lack of a quorum."""
    predicted: dict[str, int]
    """Attacks by class."""
    first: datetime | None
    last: datetime | None
    incident_counts: dict[str, int]
    """By class."""
    incidents: list[Incident]
    """The first so many."""
    hosts: list[Host]
    timeline: Timeline | None
    split_votes: int
    voters: dict[str, VoterRecord]
    overruled_flows: int
    overruled: list[Overruled]
    evaluation: Evaluation | None


Summary = FlowsSummary | Selection | SubnetsSummary | ModelSummary | VerdictsSummary


class FlowsTally:
    def __init__(self, schema: pa.Schema, origin: FlowOrigin) -> None:
        self._schema, self._origin = schema, origin
        self._flows = 0
        self._classes, self._period = ClassCounts(), Period()

    def add(self, flows: pa.RecordBatch) -> pa.RecordBatch:
        """Count the batch and hand it back, so that a stream can be counted on its way."""
        self._flows += len(flows)
        self._classes.add(flows["label"])
        self._period.add(flows)
        return flows

    def summary(self) -> FlowsSummary:
        classes = self._classes.largest_first()
        return FlowsSummary(
            flows=self._flows,
            layout=self._origin.layout,
            profile=self._origin.profile,
            columns=self._schema.names,
            classes=classes,
            unlabelled=self._flows - sum(classes.values()),
            first=self._period.first,
            last=self._period.last,
        )


def summarise_subnets(subnets: Subnets) -> SubnetsSummary:
    nodes, site, controllers = subnets.at_start, subnets.site, subnets.site.controllers

    def load(name: str) -> ControllerLoad:
        own = nodes["subnet"].filter(pc.equal(nodes["controller"], name))
        return ControllerLoad(len(pc.unique(own)), len(own))

    sizes = pc.value_counts(nodes["subnet"]).field("counts").to_numpy()
    return SubnetsSummary(
        source=site.source,
        nodes=len(nodes),
        subnets=len(sizes),
        largest_subnet=int(sizes.max(initial=0)),
        lone_nodes=int((sizes == 1).sum()),
        controllers={name: load(name) for name in controllers.names},
        gateway=None if controllers.gateway is None else controllers.names[controllers.gateway],
        longest_route=max(len(route) for row in controllers.routes for route in row),
        messages=site.messages,
        motion=site.motion,
    )
