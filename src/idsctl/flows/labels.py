"""Class names: one spelling for normal traffic, and null for unknown."""

import re
from collections.abc import Collection, Iterable

import pyarrow as pa

from idsctl._internal.arrays import factorize
from idsctl.errors import InputError, listing

BENIGN = "benign"
ATTACK = "attack"
"""The class of an attack whose kind is not known, or not asked for."""
ANOMALY = "anomaly"
"""The class of a flow that is merely unlike normal traffic."""
MAX_LABELS = 1000

_BENIGN_NAMES = {"benign", "normal", "normal traffic", "benigntraffic", "legitimate"}
_PLACEHOLDERS = {"", "-", "?", "nan", "null", "n/a", "no label", "needmanuallabel", "unlabeled"}
_PLACEHOLDERS |= {"na", "#n/a", "unlabelled", "(empty)"}
_YES_NO = {"0": BENIGN, "false": BENIGN, "no": BENIGN, "1": ATTACK, "true": ATTACK, "yes": ATTACK}
_BROKEN_DASH = re.compile(r" (?:\ufffd+|ï¿½|â€[“”]|Â?[\x96\x97]|Â\u2013|[\u2010-\u2015]) ")
"""An en dash, and what becomes of one between Windows-1252 and UTF-8."""
_CTU_LABEL = re.compile(r"flow=(?:From-|To-)?(Normal|Botnet|Background)\b.*")
_MISSPELT = {"backdoors": "backdoor", "infilteration": "infiltration"}


def class_name(value: str | None, benign: Collection[str] = ()) -> str | None:
    """Return the class a cell stands for. `benign` adds to the spellings of normal traffic."""
    name = _tidy(value or "")
    given = {_tidy(each).casefold() for each in benign}
    if name.casefold().removesuffix(".") in _BENIGN_NAMES or name.casefold() in given:
        return BENIGN
    return None if name.casefold() in _PLACEHOLDERS else name


def yes_or_no(name: str) -> str | None:
    """Return the class that a flag such as 0, 1, true or no stands for, if it is one."""
    return _YES_NO.get(name.casefold())


def class_names(column: pa.Array, benign: Collection[str] = ()) -> pa.Array:
    """Return the class that each cell of a label column stands for."""
    if pa.types.is_nested(column.type):
        raise InputError(f"the label column holds {column.type}; name another with --label-column")
    values, rows = factorize(column.cast(pa.string()))
    return pa.array([class_name(value, benign) for value in values], pa.string()).take(rows)


def with_labels(flows: pa.RecordBatch, labels: pa.Array) -> pa.RecordBatch:
    """Return the flows with their labels replaced."""
    return flows.set_column(flows.schema.get_field_index("label"), "label", labels)


class LabelNormalizer:
    """Gives each class one name, however it is written: the first that it is met under."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._names = {_spelling_key(name): name for name in known}
        self._seen: set[str] = set()

    def merge(self, labels: pa.Array, name: str) -> pa.Array:
        """Return the labels with one name per class. `name` is the input's, for errors."""
        if labels.null_count == len(labels):
            return labels
        values, rows = factorize(labels)
        merged = [value and self._names.setdefault(_spelling_key(value), value) for value in values]
        self._seen.update(filter(None, merged))
        if len(self._seen) > MAX_LABELS:
            raise InputError(
                f"{name}: the label has over {MAX_LABELS:,} classes, such as "
                f"{listing(filter(None, merged), 3)}; name the right column with --label-column"
            )
        if ATTACK in self._seen and (numbers := sorted(filter(str.isdigit, self._seen))):
            raise InputError(
                f"some inputs' labels are yes or no, but others go on to {listing(numbers)}; "
                "say which class is normal traffic with --benign"
            )
        return labels if merged == values else pa.array(merged, pa.string()).take(rows)


def _spelling_key(name: str) -> str:
    """Marks between digits are kept, since 1.2 is not 12."""
    plain = re.sub(r"(?<=[^\W\d_])[\s_.-]+|[\s_.-]+(?=[^\W\d_])", "", name.casefold())
    return _MISSPELT.get(plain, plain)


def _tidy(value: str) -> str:
    """Undo padding, and the ".0" that a trip through a spreadsheet adds to a class number."""
    name = _BROKEN_DASH.sub(" - ", " ".join(value.split()))
    if ctu := _CTU_LABEL.fullmatch(name):  # Background traffic was not examined.
        return "" if ctu[1] == "Background" else ctu[1]
    whole = name.removesuffix(".0")
    return whole if whole.isdigit() else name
