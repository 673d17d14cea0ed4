"""Class names: one spelling for normal traffic, and null for unknown."""

from collections.abc import Collection

import pyarrow as pa

from idsctl.arrays import distinct
from idsctl.errors import InputError

BENIGN = "benign"
ATTACK = "attack"
"""The class of an attack whose kind is not known, or not asked for."""

_BENIGN_NAMES = {"benign", "normal", "normal.", "normal traffic", "benigntraffic", "legitimate"}
_PLACEHOLDERS = {"", "-", "?", "nan", "null", "n/a", "no label", "needmanuallabel", "unlabeled"}
_PLACEHOLDERS |= {"unlabelled", "(empty)"}
_YES_NO = {"0": BENIGN, "false": BENIGN, "no": BENIGN, "1": ATTACK, "true": ATTACK, "yes": ATTACK}


def class_name(value: str | None, benign: Collection[str] = ()) -> str | None:
    """Return the class a cell stands for. `benign` adds to the spellings of normal traffic."""
    name = _tidy(value or "")
    if name.casefold() in _BENIGN_NAMES | {_tidy(each).casefold() for each in benign}:
        return BENIGN
    return None if name.casefold() in _PLACEHOLDERS else name


def yes_or_no(name: str) -> str | None:
    """Return the class that a flag such as 0, 1, true or no stands for, if it is one."""
    return _YES_NO.get(name.casefold())


def class_names(column: pa.Array, benign: Collection[str] = ()) -> pa.Array:
    if pa.types.is_nested(column.type):
        raise InputError(f"the label column holds {column.type}; name another with --label-column")
    values, rows = distinct(column.cast(pa.string()))
    return pa.array([class_name(value, benign) for value in values], pa.string()).take(rows)


def _tidy(value: str) -> str:
    """Undo padding, and the ".0" that a trip through a spreadsheet adds to a class number."""
    name = " ".join(value.split())
    whole = name.removesuffix(".0")
    return whole if whole.isdigit() else name
