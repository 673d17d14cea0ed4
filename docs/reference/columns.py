"""Print the column reference: `python docs/columns.py > docs/columns.md`."""

from idsctl.flows.columns import COLUMNS, Use
from idsctl.inputs.tables.dialects import DIALECTS
from idsctl.inputs.tables.known_layout import flow_fields

USES = {Use.QUANTITY: "number", Use.CATEGORY: "nominal", Use.NEVER: "no"}

print("""# Columns

A statistic of nothing, such as the gap in a flow of one packet, is 0. This page is generated
from the column table and the dialects by `docs/columns.py`.

| Column | Unit | Meaning | Feature |
|---|---|---|---|""")
for column in COLUMNS.values():
    print(f"| `{column.name}` | {column.unit} | {column.meaning} | {USES[column.use]} |")

print("""
## What each source provides

A capture gives them all. Every source gives `flow_id` and `label`, and one with times and addresses
can be given [host context](context.md). A [table or log](tables.md)
gives the columns below, as far as the file has those that they come from.

| Layout | Profile | Columns |
|---|---|---|""")
provided = {}
for dialect in DIALECTS:
    names = [field.name for field in flow_fields(dialect, dialect.columns)]
    provided.setdefault((dialect.name, dialect.profile or "none"), names)
for (layout, profile), names in provided.items():
    ours = ", ".join(f"`{name}`" for name in names if name in COLUMNS)
    own = sum(name not in COLUMNS for name in names)
    print(f"| `{layout}` | {profile} | {ours}{f', and {own} of its own' if own else ''} |")
