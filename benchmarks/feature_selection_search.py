"""The paper's feature search: ours, the same over a scikit-learn tree, and blind chance.

All are scored on the same two samples. Prints JSON for `detection_accuracy.py`.
"""

import json
import sys
import time
from itertools import islice

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from support.harness import run

from idsctl.artifacts.header import Kind
from idsctl.artifacts.table_reader import open_artifact
from idsctl.evaluation.splits import Reservation, make_splitter
from idsctl.feature_selection import black_hole_optimization
from idsctl.feature_selection.fitness import Fitness
from idsctl.feature_selection.registry import SearchSettings
from idsctl.feature_selection.result import Selection
from idsctl.features.encoding import Encoding
from idsctl.files.discovery import open_inputs
from idsctl.files.input import InputFile
from idsctl.readers.options import ReadOptions
from idsctl.readers.reader import FlowReader

WEIGHT, STARS, ITERATIONS, SEEDS = 0.8, 100, 300, range(3)


def generator(seed):
    return np.random.default_rng(seed).spawn(1)[0]


def ours(table, method, seed):
    options = f"--method {method} --error-weight {WEIGHT} --iterations {ITERATIONS} --seed {seed}"
    seconds = run(f"idsctl select {table} {options} -o paper.parquet").seconds
    (search,) = Selection.read(open_artifact(InputFile("paper.parquet"), Kind.FEATURES)).searches
    return seconds, search.history[-1], search.evaluations


def over_scikit_learn(dataset, seed):
    random, is_attack = generator(seed), dataset.classes()[1] > 0
    grown, tested = make_splitter(dataset, dataset.classes()[1]).two_samples(0.1, random)
    flows = dataset.flows.select(dataset.features)
    matrix = Encoding.fit(flows, dataset.features).matrix(flows)
    samples = [(matrix[rows], is_attack[rows]) for rows in (grown, tested)]

    def score(mask):
        if not mask.any():
            return 1
        (x, y), (test_x, test_y) = samples
        tree = DecisionTreeClassifier(random_state=0).fit(x[:, mask], y)
        return WEIGHT * (1 - tree.score(test_x[:, mask], test_y)) + (1 - WEIGHT) * mask.mean()

    began = time.perf_counter()
    steps = black_hole_optimization.search(
        lambda masks: np.array([*map(score, masks)]), 41, STARS, random
    )
    *_, (_, best) = islice(steps, ITERATIONS)
    return time.perf_counter() - began, best, STARS * ITERATIONS


def by_chance(dataset, seed, tries, of_any_size):
    random = generator(seed)
    fitness = Fitness(dataset, SearchSettings(error_weight=WEIGHT, jobs=2), random)
    chances = random.random((tries, 1)) if of_any_size else 0.5
    return "", fitness(random.random((tries, 41)) < chances).min(), tries


def main(table):
    every = FlowReader(open_inputs([table]), ReadOptions()).dataset()
    datasets = {seed: every.filter(~Reservation.of(every, seed)[1]) for seed in SEEDS}
    results = {
        f"`{method}`": [ours(table, method, seed) for seed in SEEDS] for method in ("bho", "hs")
    }
    results["`bho` over a scikit-learn tree"] = [
        over_scikit_learn(datasets[seed], seed) for seed in SEEDS
    ]
    for name, of_any_size in (("Random sets", False), ("Random sets of random size", True)):
        results[name] = [
            by_chance(datasets[seed], seed, STARS * ITERATIONS, of_any_size) for seed in SEEDS
        ]
    columns = {name: [*zip(*runs, strict=True)] for name, runs in results.items()}
    print(json.dumps({name: (min(t), f, max(n)) for name, (t, f, n) in columns.items()}))


if __name__ == "__main__":
    main(sys.argv[1])
