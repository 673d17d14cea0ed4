"""A site from its address plan: each CIDR block is a subnet, under the controller beside it."""

from ipaddress import ip_network

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import factorize
from idsctl.readers.tables.strict_table import StrictTable
from idsctl.topology.routes import direct_routes
from idsctl.topology.sites import common
from idsctl.topology.sites.common import ADDRESS, GATEWAY, NO, YES, blank_mask, duplicate_mask
from idsctl.topology.subnets import Controllers, Site, Subnets

BLOCK = ("cidr", "network", "prefix", "block", "subnet", *ADDRESS)
_SHAPE = r"^[0-9a-fA-F]*[.:][0-9a-fA-F]*[.:]"
_MASK = ("netmask", "mask", "subnet_mask", "prefix_length", "prefix")
_CONTROLLER = ("controller", "controller_name", "sensor")
_CONTROLLER_ADDRESS = ("controller_address", "controller_ip")


def partition(table: StrictTable, gateway: str | None) -> Subnets:
    """Make a subnet of each CIDR block in an address plan."""
    table.require(_CONTROLLER)
    column = _block_column(table)
    blocks, cells = _blocks(table, column), table.text(_CONTROLLER)
    table.refuse(blank_mask(cells), "the block has no controller")
    if table.has_word(_CONTROLLER, ["yes", "true", *NO]).all():
        table.require(["x"])  # It is an inventory, but for the positions.
    is_case_variant = duplicate_mask(pc.utf8_lower(cells)) & ~duplicate_mask(cells)
    table.refuse(
        is_case_variant, "{} is written otherwise above; spell each controller one way", cells
    )
    names, numbers = factorize(cells)
    common.check_controller_count(names, table.name)

    is_default = np.isin(blocks.to_numpy(zero_copy_only=False), ["0.0.0.0/0", "::/0"])
    is_marked = table.has_word(GATEWAY, YES)
    first_default = is_default & (np.cumsum(is_default) == 1)
    marked = common.marked_gateway(table, is_marked if is_marked.any() else first_default, numbers)
    controllers = Controllers(
        names,
        direct_routes(len(names)),
        common.choose_gateway(names, gateway, marked),
        addresses=_controller_addresses(table, column),
    )
    nodes = np.arange(len(table))
    columns = {"node": nodes, "subnet": nodes, "head": nodes, "controller": numbers}
    return Subnets.of(columns, blocks, Site("address plan", controllers))


def _block_column(table: StrictTable) -> str:
    """Find the first column that looks like CIDR blocks; `network` or `subnet` may hold names."""
    there = [name for name in BLOCK if table.has([name])]
    shaped = (it for it in there if pc.match_substring_regex(table.text([it]), _SHAPE).true_count)
    return next(shaped, there[0])


def _blocks(table: StrictTable, column: str) -> pa.Array:
    cells, masks = table.text([column]), table.text([name for name in _MASK if name != column])
    table.refuse(blank_mask(cells), "the row has no CIDR block")
    masked = pc.binary_join_element_wise(cells, pc.utf8_ltrim(masks, "/"), "/")
    cells = pc.if_else(pc.match_substring(cells, "/"), cells, pc.coalesce(masked, cells))
    blocks = pa.array(map(_canonical_block, cells.to_pylist()), pa.string())
    fault = "'{}' is neither an address nor a CIDR block, given by its first address"
    table.refuse(blank_mask(blocks), fault, cells)
    table.refuse(duplicate_mask(blocks), "{} is listed twice", blocks)
    return blocks


def _canonical_block(text: str) -> str | None:
    try:
        block = ip_network("0.0.0.0/0" if text.lower() == "default" else text)
    except ValueError:
        return None
    return str(block if block.num_addresses > 1 else block[0])


def _controller_addresses(table: StrictTable, column: str) -> list[str]:
    """Beside a column of blocks, a column of addresses gives the controllers'."""
    cells = table.text([*_CONTROLLER_ADDRESS, *(() if column in ADDRESS else ADDRESS)])
    return [*common.parse_addresses(table, cells).drop_null().unique().to_pylist()]
