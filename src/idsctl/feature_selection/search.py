"""Running a search for the features: one in all, or one for each controller."""

from importlib import import_module
from itertools import islice

import numpy as np

from idsctl.diagnostics.progress import Progress, silent
from idsctl.evaluation.splits import Reservation
from idsctl.feature_selection.fitness import Fitness
from idsctl.feature_selection.registry import METHODS, SearchSettings
from idsctl.feature_selection.result import SearchResult, Selection
from idsctl.features.dataset import Dataset


def select_features(
    dataset: Dataset,
    settings: SearchSettings,
    controllers: list[str] | None = None,
    progress: Progress = silent,
) -> Selection:
    """Search for the best features, without the rows that training will validate on.

    Controllers each draw their own samples and populations, which makes their errors less alike.
    """
    reservation, reserved = Reservation.of(dataset, settings.seed)
    dataset = dataset.filter(~reserved)
    searchers: list[str | None] = [*controllers] if controllers else [None]
    streams = np.random.default_rng(settings.seed).spawn(len(searchers))
    searches = [
        _search(dataset, settings, controller, random, progress)
        for controller, random in zip(searchers, streams, strict=True)
    ]
    return Selection(dataset.features, dataset.excluded, searches, reservation)


def _search(
    dataset: Dataset,
    settings: SearchSettings,
    controller: str | None,
    random: np.random.Generator,
    progress: Progress,
) -> SearchResult:
    fitness = Fitness(dataset, settings, random)
    method = import_module(METHODS[settings.method])
    steps = method.search(fitness, len(dataset.features), settings.population, random)

    history: list[float] = []
    for step in islice(steps, settings.iterations):
        mask, score = step
        history.append(score)
        progress(f"Selecting for {controller or 'all'}", len(history), settings.iterations, "steps")
    if not mask.any():  # Only a tiny population can fail to try a single feature.
        mask = ~mask
    return SearchResult(
        controller=controller,
        selected=[name for name, kept in zip(dataset.features, mask, strict=True) if kept],
        error_rate=fitness.error_rate(mask),
        error_rate_with_all=fitness.error_rate(np.ones_like(mask)),
        evaluations=fitness.evaluations,
        history=history,
    )
