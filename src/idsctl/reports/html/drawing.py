"""What every chart shares: its look, and its way into the page."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from idsctl.reports.typesetting import clipped, printable

COLOURS = ("#c2410c", "#1d6fb8", "#7e4fb5", "#0f8a6a", "#b7860b", "#c2357f", "#4b6a1f", "#55657a")
GREY = "#a3adba"
WIDE, HALF = 11.0, 5.3
"""Inches."""

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "idsctl",
    "text.parse_math": False,
    "font.size": 9,
    "timezone": "UTC",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Chart:
    title: str
    is_wide: bool
    source: str
    """A data URL. As an image, nothing in it can act on the page."""


def chart(
    title: str, draw: Callable[[Axes], None], width: float = HALF, height: float = 3.2
) -> Chart:
    svg = io.BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of missing glyphs: the browser brings its own.
        figure = Figure((width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(svg, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Chart(title, width == WIDE, source)


def labels(names: Iterable[str]) -> list[str]:
    """Names from an input, as they may be drawn."""
    return [clipped(printable(name), 28) for name in names]
