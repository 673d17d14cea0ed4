"""The column table. A flow column is declared here once, and means the same from every source."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

import pyarrow as pa


class Use(Enum):
    """What a model may do with a column."""

    QUANTITY = auto()
    CATEGORY = auto()
    NEVER = auto()


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    unit: str
    meaning: str
    use: Use = Use.QUANTITY


TCP_FLAGS = ("fin", "syn", "rst", "psh", "ack", "urg")
"""In the order of their bits, from the lowest."""

_SENDERS = {"fwd": "the source", "bwd": "the destination"}
_STATISTICS = {"min": "Least", "max": "Greatest", "mean": "Mean", "std": "Sample deviation of the"}
_TEXT, _COUNT, _MEASURE = pa.string(), pa.int64(), pa.float32()


def _each_way(name: str, unit: str, meaning: str) -> Iterator[Column]:
    for side, sender in _SENDERS.items():
        yield Column(f"{side}_{name}", _COUNT, unit, f"{meaning} from {sender}")


def _statistics(name: str, unit: str, meaning: str) -> Iterator[Column]:
    for prefix, sender in [
        *((f"{side}_", who) for side, who in _SENDERS.items()),
        ("", "either side"),
    ]:
        for statistic, word in _STATISTICS.items():
            yield Column(
                f"{prefix}{name}_{statistic}", _MEASURE, unit, f"{word} {meaning} {sender}"
            )


_IDENTITY = (
    Column("flow_id", _COUNT, "", "The same whenever the same input is read", Use.NEVER),
    Column("start", pa.timestamp("us", "UTC"), "UTC", "Time of the first packet", Use.NEVER),
    Column("src_ip", _TEXT, "", "Address of the side that began the flow", Use.NEVER),
    Column("src_port", pa.int32(), "", "Its port; for ICMP, the type", Use.NEVER),
    Column("dst_ip", _TEXT, "", "Address of the other side", Use.NEVER),
    Column("dst_port", pa.int32(), "", "Its port; for ICMP, the reply's type or else the code"),
    Column("protocol", pa.int16(), "", "IP protocol number: 6 is TCP, 17 is UDP", Use.CATEGORY),
    Column("duration", pa.float64(), "s", "From the first packet to the last"),
    *_each_way("packets", "packets", "Packets"),
    *_each_way("bytes", "bytes", "Size of the IP packets, headers included,"),
)
_BEHAVIOUR = (
    *_each_way("payload_bytes", "bytes", "Transport payload"),
    *_each_way("header_bytes", "bytes", "Transport headers"),
    *_each_way("data_packets", "packets", "Packets with a payload"),
    *_statistics("payload", "bytes", "payload of a packet from"),
    *_statistics("gap", "s", "time between packets from"),
    Column("packet_rate", _MEASURE, "1/s", "Packets over duration; 0 if there is no duration"),
    Column("byte_rate", _MEASURE, "bytes/s", "IP bytes over duration; 0 if there is no duration"),
    *(each for flag in TCP_FLAGS for each in _each_way(flag, "packets", f"TCP {flag.upper()}s")),
    *_each_way("first_window", "bytes", "Unscaled TCP window, or else 0, of the first packet"),
    Column("end_reason", _TEXT, "", "Why the flow ended", Use.NEVER),
)
LABEL = Column("label", _TEXT, "", "`benign`, an attack's name, or null if unknown", Use.NEVER)

COLUMNS = {column.name: column for column in (*_IDENTITY, *_BEHAVIOUR, LABEL)}
IDENTITY = tuple(column.name for column in _IDENTITY)
"""The columns that detections and verdicts carry along from their flows."""


def name_key(name: str) -> str:
    """Reduce a column's name to what survives padding, re-casing and other separators."""
    return re.sub(r"[\s_.-]+", "_", name.casefold()).strip("_")


def by_name(flows: pa.RecordBatch, names: Iterable[str]) -> pa.RecordBatch:
    """Take those of the named columns that there are, in that order and under those spellings."""
    position = {name_key(name): index for index, name in enumerate(flows.column_names)}
    found = [name for name in names if name_key(name) in position]
    return flows.select([position[name_key(name)] for name in found]).rename_columns(found)
