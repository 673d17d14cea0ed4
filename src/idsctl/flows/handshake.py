"""Which TCP flows are attempts to open a connection, as opposed to stray parts of one."""

from functools import partial

import pyarrow as pa

from idsctl.arrays import has_numbers, numbers_in
from idsctl.flows.columns import ACK, RST, SYN
from idsctl.flows.protocols import FIRST_UNPRIVILEGED_PORT, TCP

OPENING = pa.field("tcp_opening", pa.bool_())
"""In detections and verdicts. It is null for other protocols, and where the flags are not known."""


def shows_flags(flows: pa.Schema) -> bool:
    return has_numbers(flows, "protocol") and any(
        has_numbers(flows, it) for it in ("first_flags", "fwd_control_flags")
    )


def tcp_opening(flows: pa.RecordBatch) -> pa.Array:
    """Whether the source began with a packet that has neither ACK nor RST, and so is no reply,
    and either was answered or went on with such packets alone."""
    numbers = partial(numbers_in, flows)
    if has_numbers(flows.schema, "first_flags"):
        flags = numbers("first_flags")
        is_opening = flags & (ACK | RST) == 0
    else:  # Logs do not tell a SYN from a SYN-ACK, which comes from a server's port.
        flags = numbers("fwd_control_flags")
        source, destination = (
            numbers(it) < FIRST_UNPRIVILEGED_PORT for it in ("src_port", "dst_port")
        )
        is_opening = (flags & SYN != 0) & (destination | ~source)
    is_opening &= (numbers("fwd_ack") <= 0) | (numbers("bwd_control_flags") & SYN != 0)
    return pa.array(is_opening, mask=(numbers("protocol") != TCP) | (flags < 0))
