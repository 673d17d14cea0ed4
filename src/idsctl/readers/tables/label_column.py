"""Finding a table's label, which may be a yes/no flag, a class name, or one of each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import factorize, is_text
from idsctl.errors import InputError, listing
from idsctl.flows.columns import name_key
from idsctl.flows.labels import ATTACK, BENIGN, class_names, yes_or_no
from idsctl.readers.options import ReadOptions

_LABELS = """
    label labels class attack_cat attack_type attack is_attack attack_label malicious target outcome
""".split()
_DETAILS = (*_LABELS, "detailed_label", "det_label", "attack_name")
"""Columns that name the class, if they agree with a label that only says yes or no."""
_VAGUE_DETAILS = ("category", "cat", "type")
"""Columns that might hold anything, so they count only if they call benign flows benign."""
_NAMELESS_ATTACKS = {ATTACK, "malicious", "anomaly", "abnormal"}


@dataclass(frozen=True)
class LabelColumns:
    """The positions of a table's label and of any column that names the class beside it."""

    label: int
    is_flag: bool
    benign: list[str]
    detail: int | None = None

    @property
    def columns(self) -> set[int]:
        """The positions of the columns to read."""
        return {self.label} if self.detail is None else {self.label, self.detail}

    def read(self, cells: Mapping[int, pa.Array], file: str) -> pa.Array:
        """Return the class name of each row."""
        labels = class_names(cells[self.label], self.benign)
        if self.is_flag:
            values, rows = factorize(labels)
            if others := [value for value in values if value and not yes_or_no(value)]:
                raise InputError(
                    f"{file}: the label begins as yes or no, but goes on to {listing(others)}; "
                    "say which class is normal traffic with --benign"
                )
            labels = pa.array([value and yes_or_no(value) for value in values], "string").take(rows)
        if self.detail is None:
            return labels
        named = pc.coalesce(class_names(cells[self.detail], self.benign), labels)
        return pc.if_else(pc.equal(labels, BENIGN).fill_null(False), labels, named)


def find_label(
    names: list[str], head: Mapping[int, pa.Array], options: ReadOptions, file: str
) -> LabelColumns | None:
    """Decide from a table's first rows where its label is, if it has one."""
    keys = [name_key(name) for name in names]
    named = options.label_column or (options.expected and options.expected.origin.label_column)
    if named and name_key(named) in keys:
        return _single(keys.index(name_key(named)), head, options)
    if options.label_column:
        raise InputError(f"{file}: has no column {options.label_column}; it has {listing(names)}")

    features = map(name_key, options.expected.encoding.features if options.expected else [])
    usable = {*keys} - {*features}
    found = [_single(keys.index(key), head, options) for key in _LABELS if key in usable]
    if not found:
        return None
    # Of several, take the first that can tell benign flows from the rest.
    plain = next((each for each in found if BENIGN in _classes(each.read(head, file))), found[0])
    labels = plain.read(head, file)
    if {name.casefold() for name in _classes(labels)} <= {BENIGN, *_NAMELESS_ATTACKS}:
        for key in (key for key in (*_DETAILS, *_VAGUE_DETAILS) if key in usable):
            detail = keys.index(key)
            if detail == plain.label or not is_text(head[detail].type):
                continue
            details = class_names(head[detail], options.benign)
            if _agree(details, labels) and (key in _DETAILS or BENIGN in _classes(details)):
                return replace(plain, detail=detail)
    return plain


def _single(position: int, head: Mapping[int, pa.Array], options: ReadOptions) -> LabelColumns:
    classes = _classes(class_names(head[position]))
    is_flag = bool(classes) and all(map(yes_or_no, classes))
    # Told which value is benign, there is no need to know what yes and no mean.
    has_benign_value = BENIGN in _classes(
        class_names(pa.array(["0", "1", *classes]), options.benign)
    )
    return LabelColumns(position, is_flag and not has_benign_value, options.benign)


def _agree(details: pa.Array, labels: pa.Array) -> bool:
    """Whether the details are class names, and call hardly any benign flow an attack."""
    of_benign = details.filter(pc.equal(labels, BENIGN))
    contrary = pc.not_equal(of_benign, BENIGN).true_count
    named = _classes(details)  # There may be none yet, if the file begins quietly.
    are_numbers = bool(named) and all(map(str.isdigit, named))
    return bool(contrary <= 0.1 * len(of_benign) and not are_numbers)


def _classes(labels: pa.Array) -> set[str]:
    return set(pc.unique(labels.drop_null()).to_pylist())
