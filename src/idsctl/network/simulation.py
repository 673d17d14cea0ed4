"""The simulated field over time: nodes move, links break, and subnets form again."""

from collections import Counter
from ipaddress import IPv4Address

import numpy as np
import pyarrow as pa

from idsctl.flows import addresses
from idsctl.network.field import each_second, simulate_field
from idsctl.network.formation import form_subnets
from idsctl.network.radio import in_range, nearest_controllers, radio_links
from idsctl.network.routes import plan_routes
from idsctl.network.subnets import Clock, Controllers, Motion, Site, Subnets, numbered_controllers
from idsctl.progress import Progress, silent

_FIRST_ADDRESS = IPv4Address("10.0.0.1")


def simulate(
    nodes: int,
    controllers: int,
    clock: Clock | None,
    period: int,
    seed: int,
    progress: Progress = silent,
) -> Subnets:
    """Without a clock, subnets form once. A lost link dissolves only the subnet that it was in."""
    random = np.random.default_rng(seed)
    first = simulate_field(nodes, controllers, random)
    seconds = range(clock.duration if clock else 1)
    everyone = np.arange(nodes)
    heads, messages = everyone.copy(), Counter[str]()
    formed, subnets, lost_links, repairs = [], 0, 0, 0

    for second, field in zip(seconds, each_second(first, *random.spawn(1)), strict=False):
        progress("Simulating", second, len(seconds), "seconds")
        homeless = np.ones(nodes, bool)
        if second % period:
            deserted = heads[~in_range(field, everyone, heads)]
            homeless = np.isin(heads, deserted)
            lost_links, repairs = lost_links + len(deserted), repairs + len(np.unique(deserted))
        if not homeless.any():
            continue
        formation = form_subnets(radio_links(field), field.energies, random, homeless)
        heads[formation.nodes] = formation.heads
        columns = formation.columns(subnets) | field.columns(formation.nodes)
        columns["controller"] = nearest_controllers(field, formation.heads)
        if clock:
            columns["time"] = np.full(len(formation.nodes), second)
        formed.append(columns)
        subnets = columns["subnet"].max() + 1
        messages.update(formation.messages)

    site = Site(
        "simulated field",
        Controllers(
            numbered_controllers(controllers),
            plan_routes(first.controllers),
            positions=first.controllers.tolist(),
        ),
        dict(messages),
        Motion(clock, period, seconds[-1] // period, lost_links, repairs) if clock else None,
    )
    rows = {name: np.concatenate([each.pop(name) for each in formed]) for name in [*formed[0]]}
    return Subnets.of(rows, _addresses(nodes), site)


def _addresses(count: int) -> pa.Array:
    low = (addresses.IPV4_MAPPED + int(_FIRST_ADDRESS) + np.arange(count)).astype(np.uint64)
    return addresses.to_text(np.zeros_like(low), low)
