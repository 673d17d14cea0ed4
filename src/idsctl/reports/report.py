"""Reading any artifact into a report."""

from dataclasses import dataclass

from idsctl.artifacts.files import InputFile
from idsctl.artifacts.header import Header, Kind
from idsctl.artifacts.model_file import PICKLE_MAGIC
from idsctl.artifacts.tables import TableArtifact, find_artifact
from idsctl.artifacts.totals import Totals
from idsctl.detection.poll import Poll
from idsctl.detection.voting import VERDICT
from idsctl.errors import InputError
from idsctl.flows.origin import Origin
from idsctl.models.model import read_model
from idsctl.network.partition import Controllers
from idsctl.reports import summaries
from idsctl.selection.selection import Selection


@dataclass(frozen=True)
class Report:
    file: str
    header: Header
    summary: summaries.Summary
    totals: Totals | None
    """The account of the input that the artifact's flows came from."""


def read_report(file: InputFile, jobs: int = 1) -> Report:
    if file.head.startswith(PICKLE_MAGIC):
        header, model = read_model(file)
        return Report(file.name, header, summaries.summarise_model(model), None)
    artifact = find_artifact(file)
    if artifact is None:
        raise InputError(
            f"{file.name}: this is not an idsctl artifact; "
            "run `idsctl prepare` or `idsctl detect` on it, and report on what that writes"
        )
    summary = _summarise(artifact, jobs)
    has_flows = artifact.header.kind in (Kind.FLOWS, Kind.DETECTIONS, Kind.VERDICTS)
    return Report(file.name, artifact.header, summary, artifact.totals if has_flows else None)


def _summarise(artifact: TableArtifact, jobs: int) -> summaries.Summary:
    match artifact.header.kind:
        case Kind.FLOWS:
            artifact.require(["label"])
            tally = summaries.FlowsTally(artifact.schema, artifact.details(Origin))
            for batch in artifact.batches():
                tally.add(batch)
            return tally.summary()
        case Kind.FEATURES:
            return Selection.read(artifact)
        case Kind.SUBNETS:
            artifact.require(["subnet", "controller"])
            return summaries.summarise_subnets(artifact.read(), artifact.details(Controllers))
        case Kind.DETECTIONS:
            return summaries.summarise_verdicts(Poll([artifact], jobs).verdicts())
        case _:
            artifact.require(VERDICT.names)
            return summaries.summarise_verdicts(artifact.batches())
