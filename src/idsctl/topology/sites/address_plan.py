"""A site from its address plan: each CIDR block is a subnet, under the controller beside it."""

from ipaddress import ip_network

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import factorize
from idsctl.readers.tables.strict_table import StrictTable
from idsctl.topology.routes import direct_routes
from idsctl.topology.sites import common
from idsctl.topology.sites.common import ADDRESS, GATEWAY, NO, YES, blanks, repeats
from idsctl.topology.subnets import Controllers, Site, Subnets

BLOCK = ("cidr", "network", "prefix", "block", "subnet", *ADDRESS)
_SHAPE = r"^[0-9a-fA-F]*[.:][0-9a-fA-F]*[.:]"
_MASK = ("netmask", "mask", "subnet_mask", "prefix_length", "prefix")
_CONTROLLER = ("controller", "controller_name", "sensor")
_CONTROLLER_ADDRESS = ("controller_address", "controller_ip")


def partition(sheet: StrictTable, gateway: str | None) -> Subnets:
    sheet.require(_CONTROLLER)
    column = _block_column(sheet)
    blocks, cells = _blocks(sheet, column), sheet.text(_CONTROLLER)
    sheet.refuse(blanks(cells), "the block has no controller")
    if sheet.says(_CONTROLLER, ["yes", "true", *NO]).all():
        sheet.require(["x"])  # It is an inventory, but for the positions.
    is_respelt = repeats(pc.utf8_lower(cells)) & ~repeats(cells)
    sheet.refuse(is_respelt, "{} is written otherwise above; spell each controller one way", cells)
    names, numbers = factorize(cells)
    common.check_count(names, sheet.name)

    is_default = np.isin(blocks.to_numpy(zero_copy_only=False), ["0.0.0.0/0", "::/0"])
    is_marked = sheet.says(GATEWAY, YES)
    first_default = is_default & (np.cumsum(is_default) == 1)
    marked = common.marked_gateway(sheet, is_marked if is_marked.any() else first_default, numbers)
    controllers = Controllers(
        names,
        direct_routes(len(names)),
        common.gateway_among(names, gateway, marked),
        addresses=_own_addresses(sheet, column),
    )
    nodes = np.arange(len(sheet))
    columns = {"node": nodes, "subnet": nodes, "head": nodes, "controller": numbers}
    return Subnets.of(columns, blocks, Site("address plan", controllers))


def _block_column(sheet: StrictTable) -> str:
    """The first that looks it, since `network` or `subnet` may hold names."""
    there = [name for name in BLOCK if sheet.has([name])]
    shaped = (it for it in there if pc.match_substring_regex(sheet.text([it]), _SHAPE).true_count)
    return next(shaped, there[0])


def _blocks(sheet: StrictTable, column: str) -> pa.Array:
    cells, masks = sheet.text([column]), sheet.text([name for name in _MASK if name != column])
    sheet.refuse(blanks(cells), "the row has no CIDR block")
    masked = pc.binary_join_element_wise(cells, pc.utf8_ltrim(masks, "/"), "/")
    cells = pc.if_else(pc.match_substring(cells, "/"), cells, pc.coalesce(masked, cells))
    blocks = pa.array(map(_usual_block, cells.to_pylist()), pa.string())
    fault = "'{}' is neither an address nor a CIDR block, given by its first address"
    sheet.refuse(blanks(blocks), fault, cells)
    sheet.refuse(repeats(blocks), "{} is listed twice", blocks)
    return blocks


def _usual_block(text: str) -> str | None:
    try:
        block = ip_network("0.0.0.0/0" if text.lower() == "default" else text)
    except ValueError:
        return None
    return str(block if block.num_addresses > 1 else block[0])


def _own_addresses(sheet: StrictTable, column: str) -> list[str]:
    """Beside a column of blocks, a column of addresses gives the controllers'."""
    cells = sheet.text([*_CONTROLLER_ADDRESS, *(() if column in ADDRESS else ADDRESS)])
    return [*common.hosts_in(sheet, cells).drop_null().unique().to_pylist()]
