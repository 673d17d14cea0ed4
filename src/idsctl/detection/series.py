"""The files that one sensor's runs from cron have written, which never hold a flow twice."""

from collections.abc import Iterable
from dataclasses import replace

from idsctl.artifacts.tables import TableArtifact
from idsctl.detection.procedure import Voters

SERIES, RUN, TOKEN = "series", "run", "token"
"""Settings in the provenance of such a file: the state's name, a count, and the file's own name."""


def voters_in(artifact: TableArtifact) -> Voters:
    """Those of detections or verdicts. Only the provenance says that detections are of a series."""
    voters = artifact.details(Voters)
    is_run = SERIES in artifact.header.provenance.settings
    return replace(voters, is_incremental=voters.is_incremental or is_run)


def in_series(artifacts: Iterable[TableArtifact]) -> list[list[TableArtifact]]:
    """Group the runs of each series, in their order. Any other artifact stands alone, and so do
    runs that share a number, as they do once a state has been put back from a copy."""
    groups: dict[object, dict[tuple[str, str], TableArtifact]] = {}
    for artifact in artifacts:
        settings = artifact.header.provenance.settings
        series = str(settings[SERIES]) if SERIES in settings else artifact
        run = str(settings.get(RUN)).zfill(20), str(settings.get(TOKEN))
        groups.setdefault(series, {}).setdefault(run, artifact)

    found: list[list[TableArtifact]] = []
    for runs in groups.values():
        ordered, has_forked = [runs[run] for run in sorted(runs)], len(dict([*runs])) < len(runs)
        found += ([each] for each in ordered) if has_forked else [ordered]
    return found
