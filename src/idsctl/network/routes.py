"""Which controllers lie on the way from one controller's subnets to another's."""

from itertools import product

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from idsctl.arrays import Array

QUORUM = 3
"""The fewest voters among whom a majority can outvote one."""


def plan_routes(positions: Array) -> list[list[list[int]]]:
    """Return `routes[a][b]`: the controllers that judge a flow from `a` to `b`.

    A hop costs the square of its length, as radio power does, so a route passes through the
    controllers that lie between its ends. The nearest others join a route too short to vote.
    """
    distances = cdist(positions, positions)
    _, previous = shortest_path(distances**2, return_predecessors=True)
    routes: list[list[list[int]]] = [[[] for _ in positions] for _ in positions]
    for first, last in product(range(len(positions)), repeat=2):
        route = [last]
        while route[0] != first:
            route.insert(0, int(previous[first, route[0]]))
        nearest = np.argsort(distances[route].min(axis=0), kind="stable").tolist()
        others = [controller for controller in nearest if controller not in route]
        routes[first][last] = route + others[: max(0, QUORUM - len(route))]
    return routes
