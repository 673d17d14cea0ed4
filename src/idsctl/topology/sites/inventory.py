"""A site from its inventory: nodes with positions and radios, run through the paper's protocol."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import Array
from idsctl.errors import InputError
from idsctl.readers.tables.strict_table import StrictTable
from idsctl.topology.formation import form_subnets
from idsctl.topology.radio import nearest_controllers, pairs_to_examine, radio_links
from idsctl.topology.routes import plan_routes
from idsctl.topology.simulation import Field
from idsctl.topology.sites import common
from idsctl.topology.sites.common import ADDRESS, GATEWAY, NO, YES, blanks, repeats
from idsctl.topology.subnets import Controllers, Site, Subnets

_X, _Y, _Z = ((axis, f"pos_{axis}", f"position_{axis}") for axis in "xyz")
_LATITUDE, _LONGITUDE = ("latitude", "lat"), ("longitude", "lon", "lng", "long")
_POSITION, _RANGE, _ENERGY = ("position",), ("range", "radio_range"), ("energy", "battery")
_CONTROLLER, _ROLE, _NAME = ("controller", "is_controller"), ("role", "type"), ("name", "hostname")
_EARTH_RADIUS = 6_371_000
_FARTHEST = 1e9
_MOST_PAIRS = 50_000_000


def is_inventory(sheet: StrictTable) -> bool:
    return sheet.has(ADDRESS) and sheet.has([*_X, *_LATITUDE, *_POSITION])


def partition(sheet: StrictTable, gateway: str | None, seed: int) -> Subnets:
    hosts = _hosts(sheet)
    is_gateway = sheet.says(GATEWAY, YES) | sheet.says([*_ROLE, *_CONTROLLER], ["gateway"])
    is_controller, names = _controllers(sheet, hosts, is_gateway)
    field = _field(sheet, is_controller)
    if pairs_to_examine(field) > _MOST_PAIRS:
        raise InputError(
            f"{sheet.name}: over {_MOST_PAIRS:,} pairs of nodes are within range of each other, "
            "which is the most; check that positions and ranges are both in metres"
        )
    formation = form_subnets(radio_links(field), field.energies, np.random.default_rng(seed))

    marked = common.marked_gateway(sheet, is_gateway, np.cumsum(is_controller) - 1)
    controllers = Controllers(
        names,
        plan_routes(field.controllers),
        common.gateway_among(names, gateway, marked),
        field.controllers.tolist(),
        hosts.filter(is_controller).to_pylist(),
    )
    columns = formation.columns() | field.columns(formation.nodes)
    columns["controller"] = nearest_controllers(field, formation.heads)
    return Subnets.of(columns, hosts, Site("inventory", controllers, dict(formation.messages)))


def _hosts(sheet: StrictTable) -> pa.Array:
    hosts = common.hosts_in(sheet, sheet.text(ADDRESS))
    sheet.refuse(blanks(hosts), "the node has no address")
    sheet.refuse(repeats(hosts), "{} is listed twice", hosts)
    return hosts


def _controllers(sheet: StrictTable, hosts: pa.Array, is_gateway: Array) -> tuple[Array, list[str]]:
    """A controller's cell holds a yes or its name. Without a name it goes by its address."""
    cells = sheet.text(_CONTROLLER)
    is_marked = sheet.says(_CONTROLLER, [*YES, "controller", "gateway"])
    is_named = ~(is_marked | sheet.says(_CONTROLLER, NO) | blanks(cells))
    is_controller = is_marked | is_named | is_gateway | sheet.says(_ROLE, ["controller"])
    if not is_controller.any():
        raise InputError(f"{sheet.name}: no node is a controller; say yes in a column controller")
    names = pc.if_else(is_named, cells, pc.coalesce(sheet.text(_NAME), hosts))
    names = pc.if_else(is_controller, names, None)
    fault = "a second controller called {}; leave the cell blank for a node that is none"
    sheet.refuse(repeats(names), fault, names)
    found = names.drop_null().to_pylist()
    common.check_count(found, sheet.name)
    return is_controller, found


def _field(sheet: StrictTable, is_controller: Array) -> Field:
    sheet.require(_RANGE)
    positions, ranges, energies = _positions(sheet), sheet.numbers(_RANGE), sheet.numbers(_ENERGY)
    sheet.refuse(np.isnan(positions.sum(axis=1)), "the node has no position")
    sheet.refuse(np.abs(positions).max(axis=1) > _FARTHEST, "the position is not in metres")
    sheet.refuse(np.isnan(ranges) & ~is_controller, "the node has no range")
    sheet.refuse((ranges < 0) | (energies < 0), "neither range nor energy can be negative")
    for values in (ranges, energies):  # A controller, or a node on mains power, has the best.
        is_blank = np.isnan(values)
        values[is_blank] = 1 if is_blank.all() else values[~is_blank].max()
    extent = np.ptp(positions, axis=0).max()
    if 0 < extent < 1 <= ranges.min() and not sheet.has(_LATITUDE):
        raise InputError(
            f"{sheet.name}: all nodes lie within a metre; if those are degrees, "
            "give them in columns latitude and longitude"
        )
    return Field(positions, ranges, energies, np.zeros(len(sheet)), positions[is_controller])


def _positions(sheet: StrictTable) -> Array:
    if sheet.has(_LATITUDE) and not sheet.has(_X):
        return _projected(sheet)
    if sheet.has(_POSITION) and not sheet.has(_X):
        cells = sheet.text(_POSITION)
        pairs = pc.extract_regex(cells, r"^[(\[]?\s*(?P<x>\S+?)[,;\s]+(?P<y>[^\s,;)\]]+)\s*[)\]]?$")
        sheet.refuse(blanks(pairs) & ~blanks(cells), "position is '{}', not x and y", cells)
        return np.column_stack([sheet.as_numbers(each, "position") for each in pairs.flatten()])
    sheet.require(_X)
    sheet.require(_Y)
    heights = [np.nan_to_num(sheet.numbers(_Z))] if sheet.has(_Z) else []
    return np.column_stack([sheet.numbers(_X), sheet.numbers(_Y), *heights])


def _projected(sheet: StrictTable) -> Array:
    """Metres east and north of the first node, which over a site is near enough."""
    sheet.require(_LONGITUDE)
    north, east = sheet.numbers(_LATITUDE), sheet.numbers(_LONGITUDE)
    sheet.refuse((np.abs(north) > 90) | (np.abs(east) > 360), "the position is not in degrees")
    eastward = ((east - east[0] + 180) % 360 - 180) * np.cos(np.radians(north[0]))
    metres: Array = _EARTH_RADIUS * np.radians(np.column_stack([eastward, north - north[0]]))
    return metres
