"""A feature selection, and the columns excluded from learning, in words."""

from collections.abc import Iterator

from idsctl.feature_selection.result import Selection
from idsctl.reports.text.formatting import Block, Table, counted, percent


def describe_selection(selection: Selection) -> Iterator[Block]:
    sizes = " and ".join(str(len(search.selected)) for search in selection.searches)
    yield f"{sizes} of {counted(len(selection.features), 'feature')} selected"
    yield from describe_excluded(selection.set_aside)
    if selection.reserved is None:
        yield "No flows were reserved for `train` to validate on; run `idsctl select` again."
    elif flows := selection.reserved.flows:
        yield f"Reserved {counted(flows, 'flow')}, unseen, for `train` to validate on."
    for search in selection.searches:
        yield f"{search.controller or 'Selected'}: {', '.join(search.selected)}"
    yield Table(
        [
            "search",
            "sets tried",
            "first fitness",
            "last fitness",
            "errors on own sample",
            "with all",
        ],
        [
            [
                search.controller or "all",
                search.evaluations,
                *(f"{search.history[end]:.4g}" for end in (0, -1)),
                percent(search.error_rate),
                percent(search.error_rate_with_all),
            ]
            for search in selection.searches
        ],
    )


def describe_excluded(columns: dict[str, str]) -> Iterator[str]:
    for name, reason in columns.items():
        yield f"Set aside {name}, which is {reason}."
