"""The names of the host context columns."""

from idsctl.flows.columns import CONTEXT

NAMES = [column.name for column in CONTEXT]
