"""The checks that inventories and address plans share: addresses, controllers and the gateway."""

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, to_mask
from idsctl.errors import InputError, UsageError, listing
from idsctl.flows import addresses
from idsctl.readers.tables.strict_table import StrictTable
from idsctl.topology.subnets import MAX_CONTROLLERS

ADDRESS = ("address", "ip", "ip_address", "addr")
GATEWAY = ("gateway", "is_gateway")
YES, NO = ("yes", "y", "true", "t", "1", "1.0", "x"), ("no", "n", "false", "f", "0", "0.0")


def parse_addresses(table: StrictTable, cells: pa.Array) -> pa.Array:
    """Return the cells as canonical IP addresses. Any other value but a blank is an error."""
    is_invalid = ~addresses.is_address(addresses.to_bytes(cells)) & ~blank_mask(cells)
    table.refuse(is_invalid, "'{}' is not an IPv4 or IPv6 address", cells)
    return addresses.canonical(cells)


def check_controller_count(names: list[str], site: str) -> None:
    """Refuse a site that has too many controllers."""
    if len(names) > MAX_CONTROLLERS:
        raise InputError(f"{site}: {len(names):,} controllers, and {MAX_CONTROLLERS} is the most")


def choose_gateway(names: list[str], asked: str | None, otherwise: int) -> int:
    """Return the number of the controller that `--gateway` names, or else `otherwise`."""
    if asked is not None and asked not in names:
        raise UsageError(f"--gateway: there is no controller {asked}; there are {listing(names)}")
    return otherwise if asked is None else names.index(asked)


def marked_gateway(table: StrictTable, marks: Array, controllers: Array) -> int:
    """Return the controller of the rows marked as gateway, or else the first controller."""
    chosen = int(controllers[marks][0]) if marks.any() else 0
    table.refuse(marks & (controllers != chosen), "a second gateway; a site has one")
    return chosen


def blank_mask(cells: pa.Array) -> Array:
    """Mark the blank cells."""
    return to_mask(cells.is_null())


def duplicate_mask(cells: pa.Array) -> Array:
    """Mark each cell that is not blank, and equals one above it."""
    codes = cells.dictionary_encode().indices.fill_null(-1).to_numpy()
    repeated: Array = (codes >= 0) & (codes <= np.maximum.accumulate(np.append(-1, codes[:-1])))
    return repeated
