"""A site from its inventory: nodes with positions and radios, run through the paper's protocol."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import Array
from idsctl.errors import InputError
from idsctl.readers.tables.strict_table import StrictTable
from idsctl.topology.formation import form_subnets
from idsctl.topology.radio import (
    RadioField,
    count_candidate_pairs,
    nearest_controllers,
    radio_links,
)
from idsctl.topology.routes import plan_routes
from idsctl.topology.sites import common
from idsctl.topology.sites.common import ADDRESS, GATEWAY, NO, YES, blank_mask, duplicate_mask
from idsctl.topology.subnets import Controllers, Site, Subnets

_X, _Y, _Z = ((axis, f"pos_{axis}", f"position_{axis}") for axis in "xyz")
_LATITUDE, _LONGITUDE = ("latitude", "lat"), ("longitude", "lon", "lng", "long")
_POSITION, _RANGE, _ENERGY = ("position",), ("range", "radio_range"), ("energy", "battery")
_CONTROLLER, _ROLE, _NAME = ("controller", "is_controller"), ("role", "type"), ("name", "hostname")
_EARTH_RADIUS = 6_371_000
_MAX_COORDINATE = 1e9
_MAX_PAIRS = 50_000_000


def is_inventory(table: StrictTable) -> bool:
    """Whether the table has the addresses and positions of an inventory."""
    return table.has(ADDRESS) and table.has([*_X, *_LATITUDE, *_POSITION])


def partition(table: StrictTable, gateway: str | None, seed: int) -> Subnets:
    """Form subnets from an inventory's positions, radio ranges and energies."""
    hosts = _hosts(table)
    is_gateway = table.has_word(GATEWAY, YES) | table.has_word([*_ROLE, *_CONTROLLER], ["gateway"])
    is_controller, names = _controllers(table, hosts, is_gateway)
    field = _field(table, is_controller)
    if count_candidate_pairs(field) > _MAX_PAIRS:
        raise InputError(
            f"{table.name}: over {_MAX_PAIRS:,} pairs of nodes are within range of each other, "
            "which is the most; check that positions and ranges are both in metres"
        )
    formation = form_subnets(radio_links(field), field.energies, np.random.default_rng(seed))

    marked = common.marked_gateway(table, is_gateway, np.cumsum(is_controller) - 1)
    controllers = Controllers(
        names,
        plan_routes(field.controllers),
        common.choose_gateway(names, gateway, marked),
        field.controllers.tolist(),
        hosts.filter(is_controller).to_pylist(),
    )
    columns = formation.columns() | field.columns(formation.nodes)
    columns["controller"] = nearest_controllers(field, formation.heads)
    return Subnets.of(columns, hosts, Site("inventory", controllers, dict(formation.messages)))


def _hosts(table: StrictTable) -> pa.Array:
    hosts = common.parse_addresses(table, table.text(ADDRESS))
    table.refuse(blank_mask(hosts), "the node has no address")
    table.refuse(duplicate_mask(hosts), "{} is listed twice", hosts)
    return hosts


def _controllers(table: StrictTable, hosts: pa.Array, is_gateway: Array) -> tuple[Array, list[str]]:
    """A controller's cell holds a yes or its name. Without a name it goes by its address."""
    cells = table.text(_CONTROLLER)
    is_marked = table.has_word(_CONTROLLER, [*YES, "controller", "gateway"])
    is_named = ~(is_marked | table.has_word(_CONTROLLER, NO) | blank_mask(cells))
    is_controller = is_marked | is_named | is_gateway | table.has_word(_ROLE, ["controller"])
    if not is_controller.any():
        raise InputError(f"{table.name}: no node is a controller; say yes in a column controller")
    names = pc.if_else(is_named, cells, pc.coalesce(table.text(_NAME), hosts))
    names = pc.if_else(is_controller, names, None)
    fault = "a second controller called {}; leave the cell blank for a node that is none"
    table.refuse(duplicate_mask(names), fault, names)
    found = names.drop_null().to_pylist()
    common.check_controller_count(found, table.name)
    return is_controller, found


def _field(table: StrictTable, is_controller: Array) -> RadioField:
    table.require(_RANGE)
    positions, ranges, energies = _positions(table), table.numbers(_RANGE), table.numbers(_ENERGY)
    table.refuse(np.isnan(positions.sum(axis=1)), "the node has no position")
    table.refuse(np.abs(positions).max(axis=1) > _MAX_COORDINATE, "the position is not in metres")
    table.refuse(np.isnan(ranges) & ~is_controller, "the node has no range")
    table.refuse((ranges < 0) | (energies < 0), "neither range nor energy can be negative")
    for values in (ranges, energies):  # A controller, or a node on mains power, has the best.
        is_blank = np.isnan(values)
        values[is_blank] = 1 if is_blank.all() else values[~is_blank].max()
    extent = np.ptp(positions, axis=0).max()
    if 0 < extent < 1 <= ranges.min() and not table.has(_LATITUDE):
        raise InputError(
            f"{table.name}: all nodes lie within a metre; if those are degrees, "
            "give them in columns latitude and longitude"
        )
    return RadioField(positions, ranges, energies, np.zeros(len(table)), positions[is_controller])


def _positions(table: StrictTable) -> Array:
    if table.has(_LATITUDE) and not table.has(_X):
        return _projected(table)
    if table.has(_POSITION) and not table.has(_X):
        cells = table.text(_POSITION)
        pairs = pc.extract_regex(cells, r"^[(\[]?\s*(?P<x>\S+?)[,;\s]+(?P<y>[^\s,;)\]]+)\s*[)\]]?$")
        table.refuse(blank_mask(pairs) & ~blank_mask(cells), "position is '{}', not x and y", cells)
        return np.column_stack([table.as_numbers(each, "position") for each in pairs.flatten()])
    table.require(_X)
    table.require(_Y)
    heights = [np.nan_to_num(table.numbers(_Z))] if table.has(_Z) else []
    return np.column_stack([table.numbers(_X), table.numbers(_Y), *heights])


def _projected(table: StrictTable) -> Array:
    """Convert degrees to metres east and north of the first node, which suffices over a site."""
    table.require(_LONGITUDE)
    north, east = table.numbers(_LATITUDE), table.numbers(_LONGITUDE)
    table.refuse((np.abs(north) > 90) | (np.abs(east) > 360), "the position is not in degrees")
    eastward = ((east - east[0] + 180) % 360 - 180) * np.cos(np.radians(north[0]))
    metres: Array = _EARTH_RADIUS * np.radians(np.column_stack([eastward, north - north[0]]))
    return metres
