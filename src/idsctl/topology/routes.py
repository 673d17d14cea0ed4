"""Route planning: the controllers on the way from one controller's subnets to another's."""

from itertools import product

import numpy as np
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path

from idsctl._internal.arrays import Array

_MIN_VOTERS = 3
"""The fewest controllers among which a majority can outvote one."""

Routes = list[list[list[int]]]
"""`routes[a][b]` lists the controllers that score a flow from `a` to `b`."""


def plan_routes(positions: Array) -> Routes:
    """Plan the shortest routes between controllers at these positions.

    A hop costs the square of its length, as radio power does, so a route passes through the
    controllers that lie between its ends.
    """
    return _routes(np.linalg.norm(positions[:, None] - positions, axis=2))


def direct_routes(count: int) -> Routes:
    """Plan routes for controllers without positions: each is one hop from any other, and the next
    in number is the nearest."""
    numbers = np.arange(count)
    return _routes(1 + (numbers - numbers[:, None]) % count / (4 * count))


def _routes(distances: Array) -> Routes:
    """Find the shortest paths, and add the nearest controllers to any that is too short to vote."""
    hops = csgraph_from_dense(distances**2, null_value=np.inf)  # Two may share a rack.
    _, previous = shortest_path(hops, return_predecessors=True)
    routes: Routes = [[[] for _ in distances] for _ in distances]
    for first, last in product(range(len(distances)), repeat=2):
        route = [last]
        while route[0] != first:
            route.insert(0, int(previous[first, route[0]]))
        nearest = np.argsort(distances[route].min(axis=0), kind="stable").tolist()
        others = [controller for controller in nearest if controller not in route]
        routes[first][last] = route + others[: max(0, _MIN_VOTERS - len(route))]
    return routes
