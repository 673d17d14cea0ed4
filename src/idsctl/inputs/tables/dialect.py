"""What it takes to describe a known table layout."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dialect:
    """Published names are given as `name_key` reduces them."""

    name: str
    columns: tuple[str, ...]
    """The published columns that flows keep. Any other, the label apart, is dropped."""
    text: frozenset[str]
    """Those that hold text. The rest hold numbers."""
    name_headerless: Callable[[list[str]], list[str] | None]
    """Name the columns of a file without a header, if its first row is in this layout."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Other spellings of the columns, and the names they have in the column table."""

    def our_name(self, published: str) -> str | None:
        name = self.renamed.get(published, published)
        return name if name in self.columns else None

    def recognises(self, header: list[str]) -> bool:
        """Copies with a few columns removed are common, and still this layout."""
        return len(set(map(self.our_name, header)) - {None}) >= 0.8 * len(self.columns)


def is_numeral(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True
