"""Which columns a model may learn from.

Addresses, times, row numbers and copies of the label give perfect scores on a data set and
nothing on a network. A known layout declares them. In any other they are found by name and value.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import Array, factorize, is_number, is_text
from idsctl.errors import UsageError, listing
from idsctl.features.compressed_table import CompressedTable
from idsctl.flows.columns import COLUMNS, may_be_feature, name_key
from idsctl.flows.labels import BENIGN
from idsctl.flows.origin import CAPTURE, PREPARED, UNKNOWN_LAYOUT, FlowOrigin

_ADDRESS, _PORT, _TIME = "an address", "the source port", "a time"
_IDENTIFIER, _LABEL = "a row number or identifier", "a look-alike of the label"

_END = "(src|dst|dest|source|destination|orig|resp|client|server|local|remote|s|d)"
_BY_NAME = {
    _ADDRESS: rf"(ipv[46]_|id_)?{_END}?_?(ip|ipv[46]|mac|addr|address)(_?addr(ess)?)?"
    r"|src|dst|id_(orig|resp)_h",
    _PORT: r"(l4_|id_|tcp_|udp_)?(src|source|orig|client|s)_?(port|p)",
    _TIME: r"(start|end|first|last|s|l)?_?(time|timestamp|ts|date|datetime)|(first|last)_seen"
    r"|start|end",
    _IDENTIFIER: r"(flow|row|record|session)?_?(id|uid|uuid|index|idx)(_\d+)?|row|no"
    r"|unnamed:?_\d+|index_level_\d+",
    _LABEL: r"(.*_)?labels?(_.*)?|class|target|difficulty(_level)?|inbound|dataset|malicious"
    r"|(is_)?attack(_?(cat|category|type|name|class))?|(attempted_|sub)category",
}
_DESTINATION_PORT = r"(dst|dest|destination|resp|server|^d|^ds)_?(port|p)$"
_BY_TEXT = {
    _ADDRESS: r"^(\d{1,3}(\.\d{1,3}){3}\b|[0-9a-fA-F]{0,4}(:[0-9a-fA-F]{0,4}){3,7}$|\w*::\w*$"
    r"|[0-9a-fA-F]{2}(-[0-9a-fA-F]{2}){5}$)",
    _TIME: r"^\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}|\b\d{1,2}:\d\d(:\d\d|\.\d|$| )",
}
_SAMPLE_ROWS = 20_000
_MIN_ROWS = 30
"""With fewer, any column may look like anything."""
_PORTS, _EPHEMERAL_PORTS = 65_536, 16_384
_YEAR = 365 * 86_400


@dataclass(frozen=True)
class FeatureColumns:
    """The columns of some flows, sorted into features and excluded columns."""

    features: list[str]
    excluded: dict[str, str]
    """The table's own columns that are not features, with the reason."""


def find_features(
    flows: CompressedTable, origin: FlowOrigin, exclude: Collection[str] = ()
) -> FeatureColumns:
    """Sort the columns of flows into features and the rest."""
    features, excluded = [], {}
    classes, labels = factorize(flows["label"].fill_null(BENIGN))
    benign = np.array([name == BENIGN for name in classes], bool)[labels]
    by_user = _excluded_by_user(flows.schema.names, origin, exclude)
    for name in flows.schema.names:
        reason = by_user.get(name) or (
            _is_undeclared(name, origin)
            and (_reason_by_name(name) or _reason_by_values(flows[name], benign, len(classes)))
        )
        if reason == _PORT and re.search(_DESTINATION_PORT, name_key(name)):
            reason = None
        if reason:
            excluded[name] = reason
        elif may_be_feature(name):
            features.append(name)
    return FeatureColumns(features, excluded)


def _excluded_by_user(
    names: list[str], origin: FlowOrigin, exclude: Collection[str]
) -> dict[str, str]:
    """The columns that the user has ruled out, with the reason."""
    spellings = {name_key(name): name for name in names}
    if unknown := [name for name in exclude if name_key(name) not in spellings]:
        raise UsageError(
            f"--exclude {unknown[0]}: the flows have no such column; they have {listing(names, 30)}"
        )
    kept = {name: "named by --keep" for name in origin.keep if name not in COLUMNS}
    return kept | {spellings[name_key(name)]: "named by --exclude" for name in exclude}


def _is_undeclared(name: str, origin: FlowOrigin) -> bool:
    """Whether a column is the user's own: of an unknown table, or added to prepared flows."""
    if origin.layout == UNKNOWN_LAYOUT:
        return name not in ("flow_id", "label")
    return origin.layout in (CAPTURE, PREPARED) and name not in COLUMNS


def _reason_by_name(name: str) -> str | None:
    key = name_key(name)
    return next(
        (reason for reason, pattern in _BY_NAME.items() if re.fullmatch(pattern, key)), None
    )


def _reason_by_values(column: pa.ChunkedArray, benign: Array, classes: int) -> str | None:
    if pa.types.is_temporal(column.type):
        return _TIME
    if not is_text(column.type) and not is_number(column.type):
        return "neither numbers nor text"
    present = column.drop_null()
    if len(present) < _MIN_ROWS:
        return None if len(present) else "empty"
    if _mirrors_label(column, benign, classes):
        return _LABEL
    sample = present.take(np.arange(0, len(present), -(-len(present) // _SAMPLE_ROWS)))
    return (
        _reason_by_text(sample) if is_text(column.type) else _reason_by_numbers(present.to_numpy())
    )


def _mirrors_label(column: pa.ChunkedArray, benign: Array, classes: int) -> bool:
    """Whether benign rows all have one value that no attack has, and the others name classes."""
    of_benign = pc.unique(column.filter(benign))
    if len(of_benign) > 1 or classes < 2:
        return False
    of_attacks = pc.unique(column.filter(~benign))
    if pc.any(pc.is_in(of_attacks, of_benign)).as_py():
        return False
    is_no_chance = min(benign.sum(), (~benign).sum()) >= _MIN_ROWS / 3
    return is_text(column.type) or (is_no_chance and len(of_attacks) < classes)


def _reason_by_text(sample: pa.ChunkedArray) -> str | None:
    for reason, pattern in _BY_TEXT.items():
        if pc.mean(pc.match_substring_regex(sample, pattern)).as_py() > 0.5:
            return reason
    return _IDENTIFIER if len(pc.unique(sample)) > 0.9 * len(sample) else None


def _reason_by_numbers(values: Array) -> str | None:
    values = values[np.isfinite(values)].astype(np.float64)
    if len(values) < _MIN_ROWS:
        return None
    low, high = np.quantile(values, [0.01, 0.99])
    for per_second in (1, 1e3, 1e6, 1e9):
        # Since 1970, within the years that packets have been captured in, and few of those.
        year = _YEAR * per_second
        if 25 * year < low < high < min(80 * year, low + 5 * year):
            return _TIME

    distinct = len(np.unique(values))
    is_whole = bool((values == np.floor(values)).all())
    if (np.diff(values) >= 0).all() and 2 * distinct > len(values):
        return _IDENTIFIER if is_whole else _TIME
    if not is_whole:
        return None
    # This many measurements in this range would repeat a dozen times by chance.
    if distinct == len(values) and len(values) ** 2 > 2 * 12 * (np.ptp(values) + 1):
        return _IDENTIFIER
    is_port = values.min() >= 0 and np.median(values) > _PORTS / 2 and values.max() < _PORTS
    return _PORT if is_port and 4 * distinct > min(len(values), _EPHEMERAL_PORTS) else None
