"""Which controllers a flow belongs to, and which judge it."""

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

    def judges(self, flows: pa.RecordBatch) -> Array:
        """Return a mask of shape (flows, controllers)."""
        judges: Array = self._on_route[*self.ends(flows).T]
        return judges

    def ends(self, flows: pa.RecordBatch | pa.Table) -> Array:
        """The controllers of each flow's source and destination as it began: (flows, 2)."""
        nodes = np.column_stack([self._nodes_at(flows, end) for end in ("src_ip", "dst_ip")])
        moments = nodes * self._partition.seconds + self._seconds(flows)[:, None]
        inside = self._controllers[np.searchsorted(self._terms, moments, "right") - 1]
        return np.where(nodes == _OUTSIDE, self._partition.controllers.gateway or 0, inside)

    def _nodes_at(self, flows: pa.RecordBatch | pa.Table, end: str) -> Array:
        drawn = _drawn(flows, end, len(self._partition.addresses))
        if end not in flows.column_names or not is_text(flows[end].type):
            return drawn
        found, rows = factorize(flows[end])
        nodes = np.array([self._nodes.get(each, _OUTSIDE) for each in found], int)
        strangers = [found[at] or "" for at in np.flatnonzero(nodes == _OUTSIDE)]
        nodes[nodes == _OUTSIDE] = self._place(strangers)
        return np.where(to_mask(flows[end].is_null()), drawn, nodes[rows])

    def _place(self, strangers: list[str]) -> Array:
        """A simulated field has no outside, so there a host stands at one of its nodes."""
        if self._partition.controllers.gateway is None:
            count = len(self._partition.addresses)
            return np.array([_digest(each) % count for each in strangers], int)
        packed = addresses.to_bytes(pa.array(strangers, pa.string()))
        nodes: Array = self._block_nodes[self._blocks.find(packed)]
        return nodes

    def _seconds(self, flows: pa.RecordBatch | pa.Table) -> Array:
        if (clock := self._partition.clock) is None:
            return np.zeros(len(flows), int)
        drawn = _drawn(flows, "start", clock.duration)
        if (starts := start_times(flows)) is None:
            return drawn
        since = starts.cast(pa.int64()).fill_null(0).to_numpy() - round(clock.start * MICROSECONDS)
        return np.where(to_mask(starts.is_null()), drawn, since // MICROSECONDS % clock.duration)


def _drawn(flows: pa.RecordBatch | pa.Table, missing: str, choices: int) -> Array:
    """What a flow does not say is drawn from its id, so that reruns agree."""
    drawn: Array = hash_columns(flows["flow_id"].to_numpy(), _digest(missing)) % choices
    return drawn


def _digest(text: str) -> int:
    return zlib.crc32(text.encode())
