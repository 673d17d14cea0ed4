"""Charts of flows and verdicts."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from idsctl.evaluation.metrics import Curves, Metrics
from idsctl.evaluation.scorecard import Evaluation
from idsctl.flows.labels import BENIGN
from idsctl.reports.html.drawing import COLOURS, GREY, WIDE, Chart, chart, labels
from idsctl.reports.summaries import Timeline

_MOST_BARS, _MOST_CLASSES = 25, 14
_OTHERS = "(others)"


def timeline(over_time: Timeline) -> Chart:
    """A lane for each class, each to its own scale, since a flood would flatten the rest."""
    classes = [*over_time.attacks.items()]
    lanes = [("all flows", over_time.flows, GREY)]
    lanes += [(*lane, own) for lane, own in zip(classes, COLOURS, strict=False)]
    if rest := [counts for _, counts in classes[len(COLOURS) :]]:
        lanes.append((_OTHERS, np.sum(rest, axis=0).tolist(), GREY))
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
    shown = dict([*classes.items()][:_MOST_BARS])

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
    if curves := evaluation.curves:
        yield chart("ROC curve", partial(_roc, curves, evaluation.metrics))
        yield chart("Precision and recall", partial(_precision_recall, curves, evaluation.metrics))
    height = 3.2 + 0.2 * min(len(evaluation.confusion), _MOST_CLASSES)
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
    axes.plot(np.array([x], float), np.array([y], float), "o", color=COLOURS[0], label="as judged")
    axes.set(ylim=(0, 1.03))
    axes.legend(loc="lower center", title=f"area {area:.4f}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def _confusion(confusion: dict[str, dict[str, int]], axes: Axes) -> None:
    """Shaded by the share of each row."""
    called = sum(map(Counter, confusion.values()), Counter())
    rows = [*confusion][:_MOST_CLASSES]
    others = [name for name, _ in called.most_common() if name not in rows]
    # A model that names no class of these has no diagonal to show.
    has_diagonal = any(name in called for name in rows if name != BENIGN)
    columns = [*(name for name in rows if has_diagonal or name == BENIGN), *others[:_MOST_CLASSES]]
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
