"""The report formats. A new one is a file with `render(reports) -> str` and an entry here."""

FORMATS = {
    "text": "idsctl.reports.text",
    "json": "idsctl.reports.json",
}
