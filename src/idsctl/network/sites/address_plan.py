"""A site from its address plan: each CIDR block is a subnet, under the controller beside it."""

from ipaddress import ip_network

import numpy as np
import pyarrow as pa

from idsctl.arrays import distinct
from idsctl.flows import addresses
from idsctl.inputs.tables.sheet import Sheet
from idsctl.network.routes import direct_routes
from idsctl.network.sites import naming
from idsctl.network.sites.naming import ADDRESS, GATEWAY, NO, YES, blanks, repeats
from idsctl.network.subnets import Controllers, Site, Subnets

_CIDR = ("cidr", "network", "prefix", "block", "subnet")
BLOCK = (*_CIDR, *ADDRESS)
_CONTROLLER = ("controller", "controller_name", "sensor")
_CONTROLLER_ADDRESS = ("controller_address", "controller_ip")


def partition(sheet: Sheet, gateway: str | None) -> Subnets:
    sheet.require(_CONTROLLER)
    blocks, cells = _blocks(sheet), sheet.text(_CONTROLLER)
    sheet.refuse(blanks(cells), "the block has no controller")
    if sheet.says(_CONTROLLER, ["yes", "true", *NO]).all():
        sheet.require(["x"])  # It is an inventory, but for the positions.
    names, numbers = distinct(cells)
    naming.check_count(names, sheet.name)

    is_default = np.isin(blocks.to_numpy(zero_copy_only=False), ["0.0.0.0/0", "::/0"])
    is_marked = sheet.says(GATEWAY, YES)
    first_default = is_default & (np.cumsum(is_default) == 1)
    marked = naming.marked_gateway(sheet, is_marked if is_marked.any() else first_default, numbers)
    controllers = Controllers(
        names,
        direct_routes(len(names)),
        naming.gateway_among(names, gateway, marked),
        addresses=_own_addresses(sheet),
    )
    nodes = np.arange(len(sheet))
    columns = {"node": nodes, "subnet": nodes, "head": nodes, "controller": numbers}
    return Subnets.of(columns, blocks, Site("address plan", controllers))


def _blocks(sheet: Sheet) -> pa.Array:
    cells = sheet.text(BLOCK)
    sheet.refuse(blanks(cells), "the row has no CIDR block")
    blocks = pa.array(map(_usual_block, cells.to_pylist()), pa.string())
    sheet.refuse(blanks(blocks), "'{}' is neither an address nor a CIDR block", cells)
    sheet.refuse(repeats(blocks), "{} is listed twice", blocks)
    return blocks


def _usual_block(text: str) -> str | None:
    try:
        block = ip_network("0.0.0.0/0" if text.lower() == "default" else text, strict=False)
    except ValueError:
        return None
    return str(block if block.num_addresses > 1 else block[0])


def _own_addresses(sheet: Sheet) -> list[str]:
    """Beside a column of blocks, a column of addresses gives the controllers'."""
    cells = sheet.text([*_CONTROLLER_ADDRESS, *(ADDRESS if sheet.has(_CIDR) else ())])
    is_address = addresses.is_address(addresses.to_bytes(cells))
    sheet.refuse(~is_address & ~blanks(cells), "'{}' is not an IPv4 or IPv6 address", cells)
    return [*addresses.in_usual_form(cells).drop_null().unique().to_pylist()]
