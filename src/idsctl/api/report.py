"""A report, as the API returns it."""

import json
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from idsctl.diagnostics.warnings import ResultWarning
from idsctl.errors import UsageError
from idsctl.incidents.incident import Incident
from idsctl.reports import results
from idsctl.reports.registry import render
from idsctl.workflows.report import ReportResult

if TYPE_CHECKING:
    import pandas as pd


class Report:
    """What `report` returns. Printing it shows its text."""

    def __init__(self, result: ReportResult) -> None:
        self.result = result
        """The run that made it."""

    def __str__(self) -> str:
        return self.text

    @property
    def text(self) -> str:
        """The report in its format or, if that was written to an output, as plain text."""
        text = self.result.text
        return "".join(render(self._finished, "text")) if text is None else text

    @property
    def incidents(self) -> "pd.DataFrame":
        """One row for each incident, gravest first, with the keys of the JSON as columns."""
        import pandas as pd

        records = self._finished.incident_records()
        columns = None if records else [field.name for field in fields(Incident)]
        return pd.DataFrame(records, columns=columns)

    @property
    def warnings(self) -> list[ResultWarning]:
        """The reasons to doubt the report, each with a `type` and a `message`."""
        return self.result.warnings

    def to_json(self) -> str:
        """Return the report as `--format json` prints it."""
        return "".join(render(self._finished, "json"))

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON report as Python's own lists and dicts."""
        return dict(json.loads(self.to_json()))

    @property
    def _finished(self) -> results.Report:
        if self.result.report is None:
            raise UsageError("this report was made with summary=False, so it has no incidents")
        return self.result.report
