"""Finding the accused flows that an allowance covers."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
from polars import col

from idsctl.arrays import Array
from idsctl.detection.roles import HAS_PORTS, with_roles
from idsctl.flows.addresses import Blocks, Network, to_bytes
from idsctl.flows.origin import Profile
from idsctl.incidents.allowance import Allowance


class AllowList:
    def __init__(self, allowances: list[Allowance]) -> None:
        # A long list is mostly of sources, and those take one search together.
        alike: dict[Allowance, list[Network | None]] = defaultdict(list)
        for each in allowances:
            alike[replace(each, attacker=None)].append(each.attacker)
        self._entries = [
            (_blocks(attackers), _blocks([rest.victim]), _service(rest))
            for rest, attackers in alike.items()
        ]

    def covers(self, verdicts: pa.RecordBatch, profile: Profile | None) -> Array:
        is_covered = np.zeros(len(verdicts), bool)
        if not self._entries:
            return is_covered
        accused = np.flatnonzero(verdicts["attack_votes"].to_numpy())
        flows = with_roles(verdicts.take(accused), profile)
        ends = [to_bytes(flows[end].to_arrow()) for end in ("attacker", "victim")]
        for *blocks, service in self._entries:
            matches = flows.with_columns(match=service)["match"].to_numpy()
            for own, addresses in zip(blocks, ends, strict=True):
                matches = matches & own.hold(addresses) if own else matches
            is_covered[accused[matches]] = True
        return is_covered


def _blocks(networks: list[Network | None]) -> Blocks | None:
    """None stands for any host."""
    return None if None in networks else Blocks([each for each in networks if each])


def _service(allowance: Allowance) -> pl.Expr:
    protocol, ports = allowance.protocol, allowance.ports
    match = pl.lit(True) if protocol is None else col("protocol") == protocol
    if ports:  # A bare number is a port, and never an ICMP type.
        match &= col("port").is_between(ports[0], ports[-1]) & (HAS_PORTS | (protocol is not None))
    return match.fill_null(False)
