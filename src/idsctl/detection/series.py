"""The files that one sensor's runs from cron have written, which never hold a flow twice."""

from collections.abc import Iterable
from typing import Any

from idsctl.artifacts.tables import TableArtifact

SERIES, RUN = "series", "run"
"""Settings in the provenance of such a file."""


def in_series(artifacts: Iterable[TableArtifact]) -> list[list[TableArtifact]]:
    """Group the runs of each series, in their order. Any other artifact stands alone."""
    groups: dict[object, dict[Any, TableArtifact]] = {}
    for artifact in artifacts:
        settings = artifact.header.provenance.settings
        series = str(settings[SERIES]) if SERIES in settings else artifact
        groups.setdefault(series, {}).setdefault(str(settings.get(RUN)), artifact)
    return [[runs[name] for name in sorted(runs)] for runs in groups.values()]
