"""The two searches on small problems, and `train --tune`."""

from contextlib import suppress
from dataclasses import asdict
from importlib import import_module

import joblib
import numpy as np
import pytest
from support.cli import idsctl, reported
from support.models import train
from support.toy_data import toy_table

from idsctl.models.hyperparameters import SearchSpace
from idsctl.models.registry import MODELS
from idsctl.training.tuning import fish_swarm, nsga2


def searched(search, measure, seed, budget):
    """Return the moves that a search of three axes makes, and what it finds."""
    tried = []

    def counted(moves):
        if len(tried) + len(moves) > budget:
            raise TimeoutError
        tried.extend((move, measure(position)) for position, move in moves)
        return [found for _, found in tried[-len(moves) :]]

    with suppress(TimeoutError):
        search(np.full(3, 0.5), counted, np.random.default_rng(seed))
    moves, found = zip(*tried, strict=True)
    return set(moves), np.array(found)


def test_the_swarm_uses_every_behaviour_and_beats_an_exhaustive_grid_of_the_same_cost():
    def error(position):
        return np.linalg.norm(position - [0.12, 0.9, 0.33], axis=-1)

    runs = [searched(fish_swarm.search, error, seed, budget=216) for seed in range(10)]
    grid = np.indices([6] * 3).reshape(3, -1).T / 5
    assert np.median([found.min() for _, found in runs]) < error(grid).min() / 2
    assert set.union(*(moves for moves, _ in runs)) >= {"prey", "swarm", "follow", "random"}


def test_evolution_nears_the_true_front():
    def aims(position):
        return np.array([position[0], 1 - position[0] + position[1:].sum()])

    _, found = searched(nsga2.search, aims, seed=0, budget=300)
    front = found[nsga2.pareto_set(found)]
    assert np.median(front.sum(axis=1)) < 1.1
    assert np.ptp(front[:, 0]) > 0.6


@pytest.mark.parametrize("seed", range(10))
def test_the_pareto_set_is_that_of_exhaustive_comparison(seed):
    aims = np.random.default_rng(seed).integers(0, 8, (15, 2))
    rows = {*map(tuple, aims)}
    unbeaten = [a for a in rows if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in rows)]
    assert [*map(tuple, aims[nsga2.pareto_set(aims)])] == sorted(unbeaten)


@pytest.mark.parametrize(
    ("front", "knee"),
    [([(1, 9)], 0), ([(1, 9), (5, 2)], 1), ([(1, 90), (2, 20), (6, 12), (9, 10)], 1)],
)
def test_the_knee(front, knee):
    assert nsga2.knee(np.array(front, float)) == knee


@pytest.mark.parametrize("kind", [name for name, kind in MODELS.items() if kind.tuning_method])
def test_a_search_starts_from_the_default_hyperparameters(kind):
    hyperparameters = import_module(MODELS[kind].module).Hyperparameters
    space = SearchSpace(hyperparameters)
    assert space.values(space.default) == asdict(hyperparameters())


def test_the_best_trial_is_the_model_and_reruns_agree(toy):
    options = ["--tune", "--trials", 9]
    report = reported(train("trees", toy / "flows.parquet", "m", *options))
    errors = [trial["error"] for trial in report["tuning"]["trials"]]
    assert len({*errors}) == 9
    assert errors[report["tuning"]["chosen"]] == min(errors) < errors[0]
    assert "fish swarm in 9 trials" in idsctl("report", "m").stdout
    assert 'alt="Tuning"' in idsctl("report", "m", "--format", "html").stdout
    assert joblib.load(train("trees", toy / "flows.parquet", "again", *options)) == joblib.load("m")
    plain = joblib.load(train("trees", toy / "flows.parquet", "plain"))
    assert plain["members"] != joblib.load("m")["members"]


def test_a_time_budget_ends_the_search(toy):
    model = train("trees", toy / "flows.parquet", "m", "--tune", "--minutes", 0)
    assert len(reported(model)["tuning"]["trials"]) == 1


@pytest.mark.slow
def test_escnn_keeps_its_pareto_set():
    toy_table(60).to_csv("few.csv", index=False)
    model = train("escnn", "few.csv", "m", "--tune", "--trials", 2)
    tuning = reported(model)["tuning"]
    assert tuning["chosen"] in tuning["pareto"]
    assert all(trial["multiplications"] > 0 for trial in tuning["trials"])
    assert "knee" in idsctl("report", model).stdout
    assert 'alt="Pareto front"' in idsctl("report", model, "--format", "html").stdout


def test_tuning_needs_rows_to_compare_trials_on():
    toy_table(11).to_csv("few.csv", index=False)
    assert "leave out --tune" in idsctl("train", "few.csv", "--tune", status=1).stderr


@pytest.mark.parametrize(
    "options",
    [
        "--model baseline --tune",
        "--trials 3",
        "--model escnn --dense --tune",
        "--model ocae --image-size 16",
        "--model pcnn --packets 4",
        "--update m --tune",
    ],
)
def test_options_that_would_do_nothing_are_refused(toy, options):
    flag = [word for word in options.split() if word.startswith("--")][-1]
    assert flag in idsctl("train", toy / "flows.parquet", *options.split(), status=2).stderr
