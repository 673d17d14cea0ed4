"""Charts of how features were selected and a model was trained."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from idsctl.models.history import Curve, Tuning
from idsctl.reports.html.drawing import COLOURS, GREY, Chart, chart, labels
from idsctl.reports.summaries import ModelSummary
from idsctl.selection.selection import Selection


def convergence(selection: Selection) -> Chart:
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
    lines, is_network = [], any(curve.training for curve in curves.values())
    for curve, own in zip(curves.values(), COLOURS, strict=False):
        axes.plot(np.arange(len(curve.training)) + 1, curve.training, ":", color=own)
        lines += axes.plot(
            np.arange(len(curve.held_out)) + 1, curve.held_out, ".-", color=own, ms=3
        )
    axes.legend(lines, labels(curves))
    axes.set(
        xlabel="epoch" if is_network else "round",
        ylabel="loss on held-out flows" + " (dotted: training)" * is_network,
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
