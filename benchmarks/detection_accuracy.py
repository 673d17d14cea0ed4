"""`trees`, `baseline` and `select` through the command, beside off-the-shelf models.

    python benchmarks/detection_accuracy.py [folds] [rest] [kdd] [iot] [baseline] [audit] [select]

Needs LightGBM and GNU time.
"""

import contextlib
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import StratifiedKFold
from support.harness import BENCHMARKS, DATA, KDD, header, row, run
from support.public_tables import Sample
from xgboost import XGBClassifier

TUNED = {"n_estimators": 400, "learning_rate": 0.06, "colsample_bytree": 0.5, "reg_lambda": 0.5}
FINE = TUNED | {"max_bin": 1023, "colsample_bytree": 0.3}
PEERS = {
    "LightGBM": lambda: LGBMClassifier(verbose=-1),
    "LightGBM, tuned": lambda: LGBMClassifier(verbose=-1, **TUNED),
    "LightGBM, fine bins": lambda: LGBMClassifier(verbose=-1, **FINE),
    "XGBoost": XGBClassifier,
    "Random forest": lambda: RandomForestClassifier(n_jobs=-1, random_state=0),
    "scikit-learn boosting": lambda: HistGradientBoostingClassifier(random_state=0),
}
CROSS_VALIDATED = {
    "NSL-KDD 20%, binary, 10-fold": ("nsl-kdd/KDDTrain+_20Percent.txt.gz", 10),
    "UNSW-NB15, binary, 5-fold": ("unsw-nb15/UNSW_NB15_training-set.csv.gz", 5),
    "CIC-IDS-2017 sample, binary, 5-fold": ("cic-ids2017-mlcsv/stratified_12k.csv.gz", 5),
    "CIC-IDS-2017 corrected, 16 classes, 5-fold": ("cic-ids2017-improved/*.gz", 5),
    "CIC-DDoS2019, binary, 5-fold": ("cic-ddos2019/*.gz", 5),
}


def detected(inputs: str, options: str = "") -> pd.DataFrame:
    run(f"idsctl detect {inputs} -m model.joblib {options} -o detections.parquet")
    detections = pd.read_parquet("detections.parquet")
    return detections.assign(is_attack=detections.label.fillna("benign") != "benign")


def train(inputs: str, options: str = "") -> None:
    run(f"idsctl train {inputs} {options} -o model.joblib")


def errors(detections: pd.DataFrame) -> int:
    return int((detections.attack != detections.is_attack).sum())


def rates(flagged: pd.Series, is_attack: pd.Series) -> list[str]:
    return [f"{flagged[is_attack].mean():.1%}", f"{flagged[~is_attack].mean():.2%}"]


def split(labels: pd.Series, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    return [*StratifiedKFold(count, shuffle=True, random_state=0).split(labels, labels)]


def folds() -> None:
    header("Errors", "Rows", "`trees`", *PEERS)
    for name, (pattern, count) in CROSS_VALIDATED.items():
        sample, is_binary = Sample.read(pattern), "binary" in name
        features, labels = sample.for_peers()
        classes = (labels != "benign").to_numpy(int) if is_binary else pd.factorize(labels)[0]
        wrong = dict.fromkeys(["ours", *PEERS], 0)
        for learned, tested in split(classes, count):
            train(sample.write("learned.csv", learned), "--binary" * is_binary)
            ours = detected(sample.write("tested.csv", tested))
            assert len(ours) == len(tested)
            wrong["ours"] += errors(ours) if is_binary else (ours.predicted != ours.label).sum()
            for peer, make in PEERS.items():
                predicted = (
                    make().fit(features[learned], classes[learned]).predict(features[tested])
                )
                wrong[peer] += (predicted != classes[tested]).sum()
        row(name, f"{len(labels):,}", *(f"{count:,}" for count in wrong.values()))


def rest() -> None:
    """NSL-KDD's 20% file is the first rows of KDDTrain+."""
    sample = Sample.read("nsl-kdd/KDDTrain+.txt.gz")
    (features, labels), learned = sample.for_peers(), np.arange(len(sample.lines)) < 25_192
    is_attack = (labels != "benign").to_numpy()
    train(sample.write("learned.csv", learned), "--binary")
    wrong = [errors(detected(sample.write("tested.csv", ~learned)))]
    for make in PEERS.values():
        predicted = make().fit(features[learned], is_attack[learned]).predict(features[~learned])
        wrong.append((predicted != is_attack[~learned]).sum())
    header("Errors", "Rows", "`trees`", *PEERS)
    row("NSL-KDD 20% to the rest of KDDTrain+, binary", f"{(~learned).sum():,}", *wrong)


def kdd() -> None:
    both = Sample.read("nsl-kdd/KDDT[er][sa][ti]*+.txt.gz")  # KDDTest+, then KDDTrain+.
    (features, labels), tested = both.for_peers(), np.arange(len(both.lines)) < 22_544
    is_attack = labels != "benign"
    header("KDDTrain+ to KDDTest+", "Accuracy", "Attacks caught", "False alarms")

    def show(name: str, flagged: pd.Series) -> None:
        row(
            name, f"{(flagged == is_attack[tested]).mean():.2%}", *rates(flagged, is_attack[tested])
        )

    for seed in range(3):
        train(f"{KDD}/KDDTrain+.txt.gz", f"--binary --seed {seed}")
        if not seed:
            show("`trees`", detected(f"{KDD}/KDDTest+.txt.gz").attack)
        budget = detected(f"{KDD}/KDDTest+.txt.gz", "--false-alarm-rate 0.01")
        show(f"`trees` at a 1% budget, seed {seed}", budget.attack)
    for peer, make in PEERS.items():
        model = make().fit(features[~tested], is_attack[~tested])
        show(peer, pd.Series(model.predict(features[tested]).astype(bool)))


def write_halves() -> list[Path]:
    """Of each IoT-23 capture. A half is prepared by itself, so its host context begins empty."""
    captures = sorted((DATA / "flows/iot-23").iterdir())
    for half in ("first", "second"):
        Path(half).mkdir(exist_ok=True)
    for number, capture in enumerate(captures):
        lines = Sample.read(f"iot-23/{capture.name}").text().splitlines()
        above = [line for line in lines[:9] if not line[:1].isdigit()]
        rows = lines[len(above) :]
        for half, own in (("first", rows[: len(rows) // 2]), ("second", rows[len(rows) // 2 :])):
            Path(half, f"{number}.log").write_text("\n".join([*above, *own, ""]))
    return captures


def iot() -> None:
    captures = write_halves()

    def peer(learned: str, tested: str) -> pd.Series:
        run(f"idsctl prepare {learned} -o a.parquet && idsctl prepare {tested} -o b.parquet")
        a, b = (pd.read_parquet(f"{name}.parquet") for name in "ab")
        columns = a.select_dtypes("number").columns.drop(["flow_id", "src_port", "src_actions"])
        return pd.Series(
            PEERS["LightGBM"]().fit(a[columns], a.label != "benign").predict(b[columns])
        )

    def scored(learned: str, tested: str) -> pd.DataFrame:
        train(learned, "--binary --no-context")
        without = detected(tested).attack
        train(learned, "--binary")
        ours = detected(tested)
        flagged = {"`trees`": ours.attack, "`trees --no-context`": without}
        return pd.DataFrame(
            flagged | {"LightGBM, same columns": peer(learned, tested), "truth": ours.is_attack}
        )

    later = scored("first", "second")
    unseen = pd.concat(
        scored(" ".join(str(each) for each in captures if each != capture), str(capture))
        for capture in captures
    )
    header(
        "IoT-23",
        f"Second halves: errors in {len(later):,}",
        "Unseen capture: caught",
        "False alarms",
    )
    for name in later.columns.drop("truth"):
        row(name, (later[name] != later.truth).sum(), *rates(unseen[name], unseen.truth))


def baseline() -> None:
    captures = [*map(str, write_halves())]
    train("first", "--model baseline")
    header("`baseline` on IoT-23's second halves", "Attacks caught", "False alarms")
    for budget in (None, "1%", "0.01%"):
        ours = detected("second", f"--false-alarm-rate {budget}" if budget else "")
        row(f"At a {budget} budget" if budget else "Default", *rates(ours.attack, ours.is_attack))

    header("Trained on", "Attack flows", "Benign flows", "Attacks caught", "False alarms")
    for first, name in enumerate(["Odd captures", "Even captures"]):
        train(" ".join(captures[first::2]), "--model baseline")
        ours = detected(" ".join(captures[1 - first :: 2]))
        counts = (f"{each.sum():,}" for each in (ours.is_attack, ~ours.is_attack))
        row(name, *counts, *rates(ours.attack, ours.is_attack))


def audit() -> None:
    """The attacks are generated, so this shows that they are flagged and nothing about accuracy."""
    every = [str(path) for path in sorted((DATA / "captures/traffic").iterdir())]
    load_test = next(each for each in every if "many_echo" in each)
    captures = [each for each in every if each != load_test]
    header(
        "Trained on",
        "Budget",
        "Other flows",
        "False alarms",
        "Load test",
        "Scan",
        "Flood",
        "Guessing",
    )
    for first, name in enumerate(["Odd captures", "Even captures"]):
        host = next(each for each in captures[1 - first :: 2] if "desktop" in each)
        inject = f"python {BENCHMARKS}/support/inject_attacks.py"
        run(f"PYTHONPATH={BENCHMARKS}/../examples {inject} {host} mixed.pcap mixed.csv")
        train(" ".join(captures[first::2]), "--model baseline")
        for budget, options in (("Default", ""), ("1%", "--false-alarm-rate 0.01")):
            rest = detected(" ".join(captures[1 - first :: 2]), options)
            caught = (
                detected("mixed.pcap --labels mixed.csv", options).groupby("label").attack.mean()
            )
            echoes = detected(load_test, options).attack.mean()
            shares = (f"{caught[each]:.0%}" for each in ("scan", "flood", "password guessing"))
            row(
                name,
                budget,
                f"{len(rest):,}",
                f"{rest.attack.mean():.1%}",
                f"{echoes:.0%}",
                *shares,
            )


def select() -> None:
    sample = Sample.read("nsl-kdd/KDDTrain+_20Percent.txt.gz")
    wrong, kept = {"all": 0, "bho": 0, "hs": 0}, {"all": [41], "bho": [], "hs": []}
    for learned, tested in split(sample.for_peers()[1] != "benign", 10):
        sample.write("learned.csv", learned), sample.write("tested.csv", tested)
        for method in wrong:
            if method != "all":
                run(f"idsctl select learned.csv --method {method} -o features.parquet")
                kept[method].append(pd.read_parquet("features.parquet").selected.sum())
            train("learned.csv", "--binary" + " --features features.parquet" * (method != "all"))
            wrong[method] += errors(detected("tested.csv"))
    header("NSL-KDD 20%, selected within each of 10 folds", "Features", "Errors", "Against all")
    for method, count in wrong.items():
        sizes = sorted({min(kept[method]), max(kept[method])})
        row(method, " to ".join(map(str, sizes)), count, f"{count / wrong['all']:.2f}x")

    run(
        f"python {BENCHMARKS}/feature_selection_search.py {sample.write('all.csv')} > searches.json"
    )
    header("The paper's fitness, 100 x 300", "Time", "Fitness by seed", "Sets scored")
    for name, (seconds, fitnesses, scored) in json.loads(Path("searches.json").read_text()).items():
        row(
            name,
            seconds and f"{seconds:.1f} s",
            ", ".join(f"{each:.4f}" for each in fitnesses),
            f"{scored:,}",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for part in sys.argv[1:] or ["folds", "rest", "kdd", "iot", "baseline", "audit", "select"]:
            globals()[part]()
