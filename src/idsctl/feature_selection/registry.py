"""The search methods and their settings. A new method is a file with `search` and an entry here."""

from dataclasses import dataclass

METHODS = {
    "bho": "idsctl.feature_selection.black_hole_optimization",
    "hs": "idsctl.feature_selection.harmony_search",
}


@dataclass(frozen=True)
class SearchSettings:
    """The options of `select`. The field names are stored in the provenance of its result."""

    method: str = "bho"
    population: int = 100
    iterations: int = 50
    error_weight: float | None = None
    """Asks for the paper's fitness, in which the error rate has this weight."""
    seed: int = 0
    jobs: int = 1
