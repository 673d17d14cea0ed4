"""Detecting whether a site is described by an inventory, an address plan or traffic."""

from contextlib import suppress

from idsctl.artifacts.table_reader import STREAM_MAGIC, find_artifact
from idsctl.errors import InputError
from idsctl.files.input import InputFile
from idsctl.readers.capture.magic import is_capture
from idsctl.readers.tables.strict_table import StrictTable
from idsctl.topology.sites import address_plan, inventory
from idsctl.topology.subnets import MAX_NODES, Subnets


def find_site_table(files: list[InputFile]) -> StrictTable | None:
    """Open the input if it is an inventory or an address plan, rather than traffic."""
    file, *others = files
    if (
        others
        or file.fault
        or is_capture(file.head)
        or file.head.startswith(STREAM_MAGIC)
        or find_artifact(file)
    ):
        return None
    with suppress(InputError):  # Reading it as flows will say what is wrong with it.
        table = StrictTable(file)
        return table if table.has(address_plan.BLOCK) and not table.has(["src_ip"]) else None
    return None


def partition_table(table: StrictTable, gateway: str | None, seed: int) -> Subnets:
    """Load an inventory or an address plan, and partition the site that it describes."""
    table.load(MAX_NODES)
    if inventory.is_inventory(table):
        return inventory.partition(table, gateway, seed)
    return address_plan.partition(table, gateway)
