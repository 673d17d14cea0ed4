"""A map of the subnets: to scale if the nodes have places, and otherwise as a diagram."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from idsctl._internal.arrays import Array
from idsctl.reports.html.charts import COLOURS, GREY, WIDE, Chart, chart, labels
from idsctl.topology.simulation import GOLDEN_ANGLE
from idsctl.topology.subnets import Controllers, Subnets

_MAX_AS_SHAPES, _MAX_DRAWN, _MAX_NAMED = 1500, 50_000, 20


def site_map(subnets: Subnets) -> Chart:
    """Draw the subnets, coloured by controller."""
    return chart("Subnets, coloured by controller", partial(_draw, subnets), WIDE, 6)


def _draw(subnets: Subnets, axes: Axes) -> None:
    nodes, controllers = subnets.at_start, subnets.site.controllers
    owners = _positions_in(nodes["controller"], pa.array(controllers.names))
    heads = _positions_in(nodes["head"], nodes["node"].combine_chunks())
    if controllers.positions and {"x", "y"} <= {*nodes.column_names}:
        hubs = np.array(controllers.positions) @ [1, 1j]
        places = nodes["x"].to_numpy() + 1j * nodes["y"].to_numpy()
        axes.set(xlabel="m", ylabel="m")
    else:
        hubs = np.exp(2j * np.pi * np.arange(len(controllers.names)) / len(controllers.names))
        reach = min(0.6, 2.4 / len(hubs))
        places = _around(hubs, owners, heads, reach)
        axes.set_axis_off()
        leaders = np.unique(heads)[:_MAX_AS_SHAPES]
        spokes = _lines(places[leaders], hubs[owners[leaders]])
        axes.add_collection(LineCollection(spokes, colors=GREY, lw=0.5, zorder=0))

    colours = to_rgba_array(COLOURS)[owners % len(COLOURS)]
    shown = np.arange(0, len(nodes), len(nodes) // _MAX_DRAWN + 1)
    is_dense, area = len(nodes) > _MAX_AS_SHAPES, np.clip(6000 / len(shown), 0.5, 40)
    areas = area * np.where(heads[shown] == shown, 2.5, 1)
    links = _lines(places[shown], places[heads[shown]])
    axes.add_collection(LineCollection(links, colors=colours[shown], lw=0.5, rasterized=is_dense))
    axes.scatter(*_xy(places[shown]), areas, colours[shown], linewidths=0, rasterized=is_dense)
    if len(nodes) <= _MAX_NAMED:
        _name(axes, places, nodes["address"].to_pylist(), size=8)
    _draw_controllers(axes, controllers, hubs)
    axes.set_aspect("equal", "datalim")


def _draw_controllers(axes: Axes, controllers: Controllers, hubs: Array) -> None:
    hops = {hop for row in controllers.routes for route in row for hop in pairwise(route)}
    one, other = np.array([*hops], int).reshape(-1, 2).T
    axes.add_collection(LineCollection(_lines(hubs[one], hubs[other]), colors=GREY, ls="--"))
    colours = np.resize(COLOURS, len(hubs))
    axes.scatter(*_xy(hubs), 130, colours, marker="s", edgecolors="black", zorder=3)
    _name(axes, hubs, controllers.names, size=10, weight="bold")


def _around(hubs: Array, owners: Array, heads: Array, reach: float) -> Array:
    """Heads lie about their controller, and members about their head, as in a sunflower."""
    leaders = np.unique(heads)
    centres = np.zeros(len(heads), complex)
    centres[leaders] = hubs[owners[leaders]] + reach * _sunflower(owners[leaders])
    room = 0.4 * reach / np.sqrt(np.bincount(owners[leaders], minlength=len(hubs)).clip(1))
    is_member = heads != np.arange(len(heads))
    places: Array = centres[heads] + is_member * room[owners] * _sunflower(heads)
    return places


def _sunflower(groups: Array) -> Array:
    """Places in the unit circle, evenly spread for each group, and none at its centre."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    ranks = np.empty(len(groups))
    ranks[order] = np.arange(len(groups)) - (sizes.cumsum() - sizes)[groups[order]] + 1
    places: Array = np.sqrt(ranks / (sizes[groups] + 1)) * np.exp(1j * GOLDEN_ANGLE * ranks)
    return places


def _name(axes: Axes, places: Array, names: list[str], size: int, weight: str = "normal") -> None:
    for place, name in zip(places, labels(names), strict=True):
        axes.annotate(
            name,
            _xy(place),
            (0, 9),
            textcoords="offset points",
            ha="center",
            size=size,
            weight=weight,
        )


def _positions_in(values: pa.ChunkedArray, among: pa.Array) -> Array:
    positions: Array = pc.index_in(values, among).fill_null(0).to_numpy()
    return positions


def _lines(starts: Array, ends: Array) -> list[Array]:
    return [*np.transpose([_xy(starts), _xy(ends)], (2, 0, 1))]


def _xy(places: Array) -> tuple[Any, Any]:
    """A place is one complex number."""
    return places.real, places.imag
