"""Charts of flows, verdicts, feature searches and training, drawn by matplotlib as SVG."""

import base64
import io
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib import dates, rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from idsctl.evaluation.evaluator import Evaluation
from idsctl.evaluation.metrics import Curves, Metrics
from idsctl.feature_selection.result import Selection
from idsctl.files.sanitize import printable
from idsctl.flows.labels import BENIGN
from idsctl.models.training_log import Curve, Tuning
from idsctl.reports.model_summary import ModelSummary
from idsctl.reports.summaries import Timeline
from idsctl.reports.text.formatting import clipped

COLOURS = ("#c2410c", "#1d6fb8", "#7e4fb5", "#0f8a6a", "#b7860b", "#c2357f", "#4b6a1f", "#55657a")
GREY = "#a3adba"
WIDE, HALF = 11.0, 5.3
"""Inches."""
_MAX_BARS, _MAX_CLASSES = 25, 14
_OTHERS = "(others)"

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
    """A drawn chart, ready for the page."""

    title: str
    is_wide: bool
    source: str
    """A data URL. As an image, nothing in it can act on the page."""


def chart(
    title: str, draw: Callable[[Axes], None], width: float = HALF, height: float = 3.2
) -> Chart:
    """Draw a chart in the shared style, with its size in inches."""
    svg = io.BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of missing glyphs: the browser brings its own.
        figure = Figure((width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(svg, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Chart(title, width == WIDE, source)


def labels(names: Iterable[str]) -> list[str]:
    """Make names from an input safe and short enough to draw."""
    return [clipped(printable(name), 28) for name in names]


def timeline(over_time: Timeline) -> Chart:
    """Draw a lane for each class, each to its own scale, since a flood would flatten others."""
    classes = [*over_time.attacks.items()]
    lanes = [("all flows", over_time.flows, GREY)]
    lanes += [(*lane, own) for lane, own in zip(classes, COLOURS, strict=False)]
    if others := [counts for _, counts in classes[len(COLOURS) :]]:
        lanes.append((_OTHERS, np.sum(others, axis=0).tolist(), GREY))
    days = np.arange(len(over_time.flows) + 1) * over_time.step / 86_400

    def draw(axes: Axes) -> None:
        edges, bases = dates.date2num(over_time.start) + days, -np.arange(len(lanes))
        for base, (_, counts, own) in zip(bases, lanes, strict=True):
            heights = (0.06 + 0.74 * np.array(counts) / max(1, *counts)) * np.sign(counts)
            axes.stairs(base + heights, edges, baseline=base, fill=True, color=own)
            axes.axhline(float(base), color=GREY, linewidth=0.5)
        axes.set_yticks(bases + 0.3, labels(name for name, _, _ in lanes))
        peaks = axes.secondary_yaxis("right")
        peaks.set_yticks(bases + 0.3, [f"peak {max(counts):,}" for _, counts, _ in lanes])
        for side in (axes, peaks):
            side.tick_params("y", length=0)
            side.spines[["left", "right"]].set_visible(False)
        axes.xaxis.set_major_locator(ticks := dates.AutoDateLocator())
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
        axes.set(xlim=edges[[0, -1]], ylim=(bases[-1], 0.9))

    title = f"Flows that began in each {over_time.step:,} s, UTC"
    return chart(title, draw, WIDE, 0.6 + 0.38 * len(lanes))


def class_balance(classes: dict[str, int]) -> Chart:
    """Draw the flows of each class as bars."""
    shown = dict([*classes.items()][:_MAX_BARS])

    def draw(axes: Axes) -> None:
        colours = [GREY if name == BENIGN else COLOURS[0] for name in shown]
        bars = axes.barh(-np.arange(len(shown)), [*shown.values()], color=colours)
        axes.bar_label(bars, [f"{count:,}" for count in shown.values()], padding=3)
        axes.set_yticks(-np.arange(len(shown)), labels(shown))
        axes.set(xlabel="flows")
        axes.margins(x=0.15)
        axes.xaxis.set_major_formatter(ticker.EngFormatter())

    return chart("Class balance", draw, height=0.9 + 0.25 * len(shown))


def against_labels(evaluation: Evaluation) -> Iterator[Chart]:
    """Draw the ROC curve, the precision-recall curve and the confusion matrix."""
    if curves := evaluation.curves:
        yield chart("ROC curve", partial(_roc, curves, evaluation.metrics))
        yield chart("Precision and recall", partial(_precision_recall, curves, evaluation.metrics))
    height = 3.2 + 0.2 * min(len(evaluation.confusion), _MAX_CLASSES)
    yield chart("Confusion matrix", partial(_confusion, evaluation.confusion), WIDE, height)


def _roc(curves: Curves, metrics: Metrics, axes: Axes) -> None:
    """Nearly all of a good curve lies close to 0, so the scale is logarithmic from one alarm up."""
    one_alarm = 10.0 ** -len(str(metrics.false_positives + metrics.true_negatives)[1:] or "1")
    axes.plot([0, *curves.false_alarm_rate], [0, *curves.recall], color=COLOURS[1])
    axes.set_xscale("symlog", linthresh=one_alarm, linscale=0.5)
    axes.set(xlabel="false-alarm rate", ylabel="recall", xlim=(-one_alarm / 10, 1))
    _mark_threshold(axes, metrics.false_alarm_rate, metrics.recall, metrics.roc_auc)


def _precision_recall(curves: Curves, metrics: Metrics, axes: Axes) -> None:
    precision = [curves.precision[0], *curves.precision]
    axes.step([0, *curves.recall], precision, color=COLOURS[1])
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02))
    _mark_threshold(axes, metrics.recall, metrics.precision, metrics.pr_auc)


def _mark_threshold(axes: Axes, x: float | None, y: float | None, area: float | None) -> None:
    axes.plot(
        np.array([x], float), np.array([y], float), "o", color=COLOURS[0], label="at the threshold"
    )
    axes.set(ylim=(0, 1.03))
    axes.legend(loc="lower center", title=f"area {area:.4f}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def _confusion(confusion: dict[str, dict[str, int]], axes: Axes) -> None:
    """Shaded by the share of each row."""
    called = sum(map(Counter, confusion.values()), Counter())
    rows = [*confusion][:_MAX_CLASSES]
    others = [name for name, _ in called.most_common() if name not in rows]
    # A model that names no class of these has no diagonal to show.
    has_diagonal = any(name in called for name in rows if name != BENIGN)
    columns = [*(name for name in rows if has_diagonal or name == BENIGN), *others[:_MAX_CLASSES]]
    counts = np.array([[confusion[row].get(column, 0) for column in columns] for row in rows])
    shares = counts / np.array([[sum(confusion[row].values())] for row in rows])

    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    for row, column in zip(*np.nonzero(counts), strict=True):
        shade = "white" if shares[row, column] > 0.55 else "black"
        count = f"{counts[row, column]:,}"
        axes.text(column + 0.5, row + 0.5, count, color=shade, ha="center", va="center")
    axes.set_xticks(np.arange(len(columns)) + 0.5, labels(columns), rotation=30, ha="right")
    axes.set_yticks(np.arange(len(rows)) + 0.5, labels(rows))
    axes.set(xlabel="predicted", ylabel="label", ylim=(len(rows), 0))


def convergence(selection: Selection) -> Chart:
    """Draw each feature search's best fitness by iteration."""
    searches = selection.searches[: len(COLOURS)]

    def draw(axes: Axes) -> None:
        for search, own in zip(searches, COLOURS, strict=False):
            axes.plot(np.arange(len(search.history)) + 1, search.history, color=own)
        if len(searches) > 1:
            axes.legend(axes.lines, labels(search.controller or "" for search in searches))
        axes.set(xlabel="iteration", ylabel="best fitness (lower is better)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))

    return chart("Convergence of the search", draw)


def training(model: ModelSummary) -> Iterator[Chart]:
    """Draw a model's learning curves, and any tuning trials."""
    stages: dict[str, dict[str, Curve]] = {}
    for name, member in [*model.members.items()][: len(COLOURS)]:
        for curve in member.history.curves:
            stages.setdefault(curve.stage, {})[name] = curve
    for stage, curves in stages.items():
        yield chart(f"Learning curves: {stage}", partial(_losses, curves))
    if tuning := model.tuning:
        title, draw = ("Pareto front", _pareto) if tuning.pareto else ("Tuning", _trials)
        yield chart(title, partial(draw, tuning))


def _losses(curves: dict[str, Curve], axes: Axes) -> None:
    lines, is_neural = [], any(curve.training for curve in curves.values())
    for curve, own in zip(curves.values(), COLOURS, strict=False):
        axes.plot(np.arange(len(curve.training)) + 1, curve.training, ":", color=own)
        lines += axes.plot(
            np.arange(len(curve.held_out)) + 1, curve.held_out, ".-", color=own, ms=3
        )
    axes.legend(lines, labels(curves))
    axes.set(
        xlabel="epoch" if is_neural else "round",
        ylabel="loss on held-out flows" + " (dotted: training)" * is_neural,
    )
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _pareto(tuning: Tuning, axes: Axes) -> None:
    points = np.array([(each.multiplications, each.error) for each in tuning.trials], float)
    axes.plot(*points.T, "o", color=GREY, label="trials")
    axes.step(*points[tuning.pareto].T, "o-", where="post", color=COLOURS[1], label="Pareto set")
    axes.set(xlabel="multiplications per flow")
    axes.xaxis.set_major_formatter(EngFormatter())
    _mark_chosen(axes, *points[tuning.chosen])


def _trials(tuning: Tuning, axes: Axes) -> None:
    errors, numbers = [each.error for each in tuning.trials], np.arange(len(tuning.trials)) + 1
    axes.plot(numbers, errors, "o", color=GREY, label="trials")
    axes.step(numbers, np.minimum.accumulate(errors), where="post", color=COLOURS[1], label="best")
    axes.set(xlabel="trial")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _mark_chosen(axes, tuning.chosen + 1, errors[tuning.chosen])


def _mark_chosen(axes: Axes, x: float, error: float) -> None:
    axes.plot(x, error, "*", color=COLOURS[0], markersize=13, label="chosen")
    axes.set(ylabel="error on held-out flows")
    axes.legend()
