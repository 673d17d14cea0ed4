"""What the forms of a site share: marks in cells, controllers' names, and the gateway."""

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, to_mask
from idsctl.errors import InputError, UsageError, listing
from idsctl.flows import addresses
from idsctl.readers.tables.strict_table import StrictTable
from idsctl.topology.subnets import MOST_CONTROLLERS

ADDRESS = ("address", "ip", "ip_address", "addr")
GATEWAY = ("gateway", "is_gateway")
YES, NO = ("yes", "y", "true", "t", "1", "1.0", "x"), ("no", "n", "false", "f", "0", "0.0")


def hosts_in(sheet: StrictTable, cells: pa.Array) -> pa.Array:
    is_odd = ~addresses.is_address(addresses.to_bytes(cells)) & ~blanks(cells)
    sheet.refuse(is_odd, "'{}' is not an IPv4 or IPv6 address", cells)
    return addresses.in_usual_form(cells)


def check_count(names: list[str], site: str) -> None:
    if len(names) > MOST_CONTROLLERS:
        raise InputError(f"{site}: {len(names):,} controllers, and {MOST_CONTROLLERS} is the most")


def gateway_among(names: list[str], asked: str | None, otherwise: int) -> int:
    if asked is not None and asked not in names:
        raise UsageError(f"--gateway: there is no controller {asked}; there are {listing(names)}")
    return otherwise if asked is None else names.index(asked)


def marked_gateway(sheet: StrictTable, marks: Array, controllers: Array) -> int:
    """The controller of the marked rows, or else the first."""
    chosen = int(controllers[marks][0]) if marks.any() else 0
    sheet.refuse(marks & (controllers != chosen), "a second gateway; a site has one")
    return chosen


def blanks(cells: pa.Array) -> Array:
    return to_mask(cells.is_null())


def repeats(cells: pa.Array) -> Array:
    """Mark each cell that is not blank, and like one above it."""
    codes = cells.dictionary_encode().indices.fill_null(-1).to_numpy()
    repeated: Array = (codes >= 0) & (codes <= np.maximum.accumulate(np.append(-1, codes[:-1])))
    return repeated
