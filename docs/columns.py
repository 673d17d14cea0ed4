"""Print the column reference: `python docs/columns.py > docs/columns.md`."""

from idsctl.flows.columns import COLUMNS, Use

USES = {Use.QUANTITY: "number", Use.CATEGORY: "nominal", Use.NEVER: "no"}

print("""# Columns

A capture gives all of these. UNSW-NB15 gives duration, packets and bytes, and its raw files also
the time, addresses and ports. NSL-KDD gives duration. Both keep their other columns under the
published names. A statistic of nothing, such as the gap in a flow of one packet, is 0.

This page is generated from the column table by `docs/columns.py`.

| Column | Unit | Meaning | Feature |
|---|---|---|---|""")
for column in COLUMNS.values():
    print(f"| `{column.name}` | {column.unit} | {column.meaning} | {USES[column.use]} |")
