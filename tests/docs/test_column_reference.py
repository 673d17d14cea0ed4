"""The page of columns is the table of columns."""

from support.paths import ROOT

from idsctl.flows.columns import COLUMNS


def test_the_column_reference_is_the_column_table():
    page = (ROOT / "docs/columns.md").read_text()
    for column in COLUMNS.values():
        assert f"| `{column.name}` | {column.unit} | {column.meaning} |" in page
