"""Sequences that some neural networks read: a host's last actions, or a flow's first packets.

Either is a row of tokens, oldest first. Token 0 is padding. An action is a flow, reduced to one
token.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import Array
from idsctl.errors import InputError
from idsctl.flows.columns import ACK, ACTIONS, EARLY_PACKETS, FIN, PSH, RST, SYN, has_actions
from idsctl.flows.protocols import FIRST_UNPRIVILEGED_PORT, TCP, UDP

ACTIONS_KEPT, ACTION_TOKENS = 8, 256
"""An action takes a byte, so that a host's history is one 64-bit number with the latest lowest."""

_SERVICE_PORTS = (
    (53, 5353, 5355),  # Names
    (80, 8000, 8080),
    (443, 8443),
    (22, 23, 2323, 3389, 5900),  # Remote login
    (25, 110, 143, 465, 587, 993, 995),  # Mail
    (20, 21, 69),  # File transfer
    (88, 135, 137, 138, 139, 389, 445),  # Windows networks
    (67, 68, 123, 161, 1900),  # Housekeeping
    (1433, 3306, 5432, 6379),  # Databases
    (1883, 5683, 8883),  # MQTT and CoAP
)
_PACKET_COUNTS = (3, 9, 65)
"""The least in each size of flow but the smallest."""


class _OtherService(IntEnum):
    """The services that `_SERVICE_PORTS` lacks."""

    LOW_TCP, HIGH_TCP, LOW_UDP, HIGH_UDP, PORTLESS = range(11, 16)


def _service_table() -> Array:
    table = np.full((3, 1 << 16), _OtherService.PORTLESS, np.uint8)
    table[1:, :FIRST_UNPRIVILEGED_PORT] = [[_OtherService.LOW_TCP], [_OtherService.LOW_UDP]]
    table[1:, FIRST_UNPRIVILEGED_PORT:] = [[_OtherService.HIGH_TCP], [_OtherService.HIGH_UDP]]
    for service, ports in enumerate(_SERVICE_PORTS, start=1):
        table[1:, ports] = service
    return table


_SERVICES = _service_table()


def action_tokens(protocol: Array, port: Array, packets: Array, replies: Array) -> Array:
    """Encode each flow as one of 15 services, 4 sizes and 4 outcomes.

    The outcomes are no reply, a lone one, fewer packets back than out, and at least as many.
    Packets are what every source counts alike.
    """
    service = _SERVICES[(protocol == TCP) + 2 * (protocol == UDP), port & 0xFFFF]
    size = sum((packets >= least).view(np.uint8) for least in _PACKET_COUNTS)
    is_dialogue = replies > 1
    outcome = (replies > 0).view(np.uint8) + is_dialogue + (is_dialogue & (2 * replies >= packets))
    tokens: Array = service << 4 | size << 2 | outcome
    return tokens


_SIZES = np.geomspace(44, 1500, 23).round()
_GAPS = np.geomspace(1e-5, 10, 7)
_FLAG_KINDS = (0, SYN, SYN | ACK, ACK, PSH | ACK, FIN, RST)
PACKET_SHAPE = (len(_SIZES) + 1, len(_GAPS) + 1, 2, len(_FLAG_KINDS) + 1)
"""A packet's token, less 1, is a flat index into its size, gap, direction and kind of flags."""


def _packet_tokens(sizes: Array, directions: Array, gaps: Array, flags: Array) -> Array:
    main_flags = np.where(flags & RST, RST, np.where(flags & FIN, FIN, flags & (SYN | ACK | PSH)))
    kind = np.select([main_flags == each for each in _FLAG_KINDS], range(len(_FLAG_KINDS)), -1)
    indices = np.digitize(sizes, _SIZES), np.digitize(gaps, _GAPS), directions < 0, kind
    return 1 + np.ravel_multi_index(indices, PACKET_SHAPE, mode="wrap")


@dataclass(frozen=True)
class Sequence:
    """Which sequence a model reads, and how many tokens of it. Field names are stored keys."""

    subject: Literal["actions", "packets"]
    length: int

    def __post_init__(self) -> None:
        if self.length < 1 or (self.subject == "actions" and self.length != ACTIONS_KEPT):
            raise ValueError("the sequence has an impossible length")

    @property
    def columns(self) -> list[str]:
        """The flow columns that hold the sequence."""
        return [column.name for column in (EARLY_PACKETS if self.is_of_packets else [ACTIONS])]

    @property
    def is_of_packets(self) -> bool:
        """Whether the tokens are a flow's packets, rather than its source's actions."""
        return self.subject == "packets"

    def is_in(self, schema: pa.Schema) -> bool:
        """Whether flows of this schema carry the sequence."""
        return {*self.columns} <= {*schema.names} if self.is_of_packets else has_actions(schema)

    def tokens(self, flows: pa.Table | pa.RecordBatch) -> Array:
        """Return the tokens, of shape (rows, `length`)."""
        if not self.is_of_packets:
            histories = flows[ACTIONS.name].fill_null(0).to_numpy().astype(">u8")
            return np.asarray(histories.view(np.uint8).reshape(len(flows), ACTIONS_KEPT))
        lists = [pc.list_slice(flows[name], 0, self.length) for name in self.columns]
        counts, *others = (pc.list_value_length(each).fill_null(0).to_numpy() for each in lists)
        if (counts != others).any():
            raise InputError("a flow's packet_ columns differ in length; prepare the capture again")
        tokens = np.zeros((len(flows), self.length), np.int16)
        tokens[np.arange(self.length) < counts[:, None]] = _packet_tokens(
            *(pc.list_flatten(each).fill_null(0).to_numpy() for each in lists)
        )
        return tokens
