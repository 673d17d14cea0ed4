"""A site from its traffic: two of its hosts are neighbours if they have talked to each other."""

from collections.abc import Sequence
from ipaddress import ip_network

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from idsctl._internal.arrays import Array
from idsctl.errors import InputError
from idsctl.flows import addresses
from idsctl.flows.addresses import Cidr, CidrSet
from idsctl.flows.columns import by_name, has_addresses
from idsctl.flows.counts import FlowCounts
from idsctl.readers.reader import FlowReader
from idsctl.topology.formation import Formation, Links, form_subnets
from idsctl.topology.routes import direct_routes
from idsctl.topology.sites.common import choose_gateway
from idsctl.topology.subnets import MAX_NODES, Controllers, Site, Subnets, numbered_controllers

_ENDS = ["src_ip", "dst_ip"]
_PRIVATE = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 169.254.0.0/16 fc00::/7 fe80::/10"
_OUTSIDE = -1


def partition(
    flows: FlowReader, count: int, inside: Sequence[Cidr], gateway: str | None, seed: int
) -> Subnets:
    """Form subnets of the site's own hosts, and share them among `count` controllers."""
    names = numbered_controllers(count)
    choose_gateway(names, gateway, 0)  # A wrong name should fail before the long read.
    pairs = _host_pairs(flows)
    hosts = _hosts(pairs, inside, flows.name)
    one, other = (pc.index_in(pairs[end], hosts).fill_null(_OUTSIDE).to_numpy() for end in _ENDS)
    low, high = np.minimum(one, other).astype(int), np.maximum(one, other)
    is_link = (low != _OUTSIDE) & (low != high)
    links = Links.between(*np.divmod(np.unique((low * len(hosts) + high)[is_link]), len(hosts)))
    formation = form_subnets(links, np.ones(len(hosts)), np.random.default_rng(seed))

    numbers = _assign_controllers(formation, links, count)
    leaves = (low == _OUTSIDE) & (high != _OUTSIDE)
    outward = np.bincount(numbers[high[leaves]], pairs["flows"].to_numpy()[leaves], count)
    chosen = choose_gateway(names, gateway, int(outward.argmax()))
    site = Site("traffic", Controllers(names, direct_routes(count), chosen), {**formation.messages})
    return Subnets.of(formation.columns() | {"controller": numbers}, hosts, site)


def _host_pairs(flows: FlowReader) -> pa.Table:
    if not has_addresses(by_name(flows.schema.empty_table(), _ENDS).schema):
        raise InputError(
            f"{flows.name}: describes no site; give flows with addresses, an inventory with "
            "address, x, y, range and controller, or an address plan with cidr and controller"
        )
    counts = FlowCounts(_ENDS)
    for batch in flows.batches():
        counts.add(by_name(batch, _ENDS))
    return counts.table()


def _hosts(pairs: pa.Table, inside: Sequence[Cidr], name: str) -> pa.Array:
    """Return the site's own hosts, in the order of their addresses."""
    seen = pa.concat_arrays([pairs[end].combine_chunks() for end in _ENDS]).unique()
    packed = addresses.to_bytes(seen)
    blocks = CidrSet(inside or [*map(ip_network, _PRIVATE.split())])
    own = np.flatnonzero(blocks.contains(packed) & addresses.is_host(packed))
    if not 0 < len(own) <= MAX_NODES:
        which = "lie in the blocks of --inside" if inside else "are private"
        raise InputError(
            f"{name}: {len(own):,} of its {len(seen):,} addresses {which}, and a site has from 1 "
            f"to {MAX_NODES:,} hosts; name its blocks with --inside"
        )
    return seen.take(own[np.argsort(packed[own])])


def _assign_controllers(formation: Formation, links: Links, count: int) -> Array:
    """Line the subnets up so that those that talk stand close, and cut the line in equal parts."""
    nodes = len(formation.nodes)
    graph = csr_array((np.ones(len(links.senders)), (links.senders, links.receivers)), (nodes,) * 2)
    line = reverse_cuthill_mckee(graph, symmetric_mode=True)[::-1]
    sizes = np.bincount(formation.heads, minlength=nodes)[line]
    of_head = np.empty(nodes, int)
    of_head[line] = (np.cumsum(sizes) - sizes / 2) * count // nodes
    numbers: Array = of_head[formation.heads]
    return numbers
