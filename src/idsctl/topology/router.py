"""Assigning flows to the controllers on their route."""

import zlib
from ipaddress import ip_network

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, factorize, hash_columns, is_text, to_mask
from idsctl.flows import addresses
from idsctl.flows.time import MICROSECONDS, start_times
from idsctl.topology.subnets import Partition

_OUTSIDE = -1


class Router:
    """Finds each flow's controllers from its addresses and its start time."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._nodes = {address: node for node, address in enumerate(partition.addresses)}
        blocks = {text: node for text, node in self._nodes.items() if "/" in text}
        self._blocks = addresses.CidrSet([*map(ip_network, blocks)])
        self._block_nodes = np.array([*blocks.values(), _OUTSIDE])
        self._terms = np.array(partition.terms)
        self._controllers = np.array(partition.node_controllers, np.int16)
        count = len(partition.controllers.names)
        self._on_route = np.zeros((count, count, count), bool)
        for first, row in enumerate(partition.controllers.routes):
            for last, route in enumerate(row):
                self._on_route[first, last, route] = True

    def on_route(self, flows: pa.RecordBatch) -> Array:
        """Mark the controllers that score each flow, in a mask of shape (flows, controllers)."""
        on_route: Array = self._on_route[*self.ends(flows).T]
        return on_route

    def ends(self, flows: pa.RecordBatch | pa.Table) -> Array:
        """Return the controllers of each flow's source and destination at its start: (flows, 2)."""
        nodes = np.column_stack([self._nodes_at(flows, end) for end in ("src_ip", "dst_ip")])
        moments = nodes * self._partition.seconds + self._seconds(flows)[:, None]
        inside = self._controllers[np.searchsorted(self._terms, moments, "right") - 1]
        return np.where(nodes == _OUTSIDE, self._partition.controllers.gateway or 0, inside)

    def _nodes_at(self, flows: pa.RecordBatch | pa.Table, end: str) -> Array:
        drawn = _pseudo_random(flows, end, len(self._partition.addresses))
        if end not in flows.column_names or not is_text(flows[end].type):
            return drawn
        found, rows = factorize(flows[end])
        nodes = np.array([self._nodes.get(each, _OUTSIDE) for each in found], int)
        unlisted = [found[at] or "" for at in np.flatnonzero(nodes == _OUTSIDE)]
        nodes[nodes == _OUTSIDE] = self._nodes_of_unlisted(unlisted)
        return np.where(to_mask(flows[end].is_null()), drawn, nodes[rows])

    def _nodes_of_unlisted(self, unlisted: list[str]) -> Array:
        """Place addresses that are no node's. A simulated field has no outside, so there each is
        hashed to a node."""
        if self._partition.controllers.gateway is None:
            count = len(self._partition.addresses)
            return np.array([_digest(each) % count for each in unlisted], int)
        packed = addresses.to_bytes(pa.array(unlisted, pa.string()))
        nodes: Array = self._block_nodes[self._blocks.find(packed)]
        return nodes

    def _seconds(self, flows: pa.RecordBatch | pa.Table) -> Array:
        if (clock := self._partition.clock) is None:
            return np.zeros(len(flows), int)
        drawn = _pseudo_random(flows, "start", clock.duration)
        if (starts := start_times(flows)) is None:
            return drawn
        since = starts.cast(pa.int64()).fill_null(0).to_numpy() - round(clock.start * MICROSECONDS)
        return np.where(to_mask(starts.is_null()), drawn, since // MICROSECONDS % clock.duration)


def _pseudo_random(flows: pa.RecordBatch | pa.Table, missing: str, choices: int) -> Array:
    """Derive a value that flows lack from their ids, so that reruns agree."""
    drawn: Array = hash_columns(flows["flow_id"].to_numpy(), _digest(missing)) % choices
    return drawn


def _digest(text: str) -> int:
    return zlib.crc32(text.encode())
