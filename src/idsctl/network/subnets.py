"""The subnets artifact: a simulated field, formed into subnets that report to controllers."""

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from idsctl.flows import addresses
from idsctl.network.field import FIRST_ADDRESS, simulate_field
from idsctl.network.formation import exchange_hellos, form_subnets
from idsctl.network.partition import Controllers
from idsctl.network.routes import plan_routes


def simulate_subnets(nodes: int, controllers: int, seed: int) -> tuple[pa.Table, Controllers]:
    random = np.random.default_rng(seed)
    field = simulate_field(nodes, controllers, random)
    formation = form_subnets(exchange_hellos(field), field.energies, random)

    names = [f"c{number + 1}" for number in range(controllers)]
    _, nearest = KDTree(field.controllers).query(field.positions[formation.heads])
    node = np.arange(nodes)
    address = (addresses.IPV4_MAPPED + int(FIRST_ADDRESS) + node).astype(np.uint64)
    table = pa.table(
        {
            "node": node,
            "address": addresses.to_text(np.zeros_like(address), address),
            "subnet": np.unique(formation.heads, return_inverse=True)[1],
            "head": formation.heads,
            "controller": pa.array(names).take(nearest),
            "x": field.positions[:, 0],
            "y": field.positions[:, 1],
            "range": field.ranges,
            "energy": field.energies,
            "speed": field.speeds,
            "neighbours": formation.neighbours,
            "round": formation.rounds,
        }
    )
    return table, Controllers(names, field.controllers.tolist(), plan_routes(field.controllers))
