"""Each paper's protocol on the nearest data we hold: which rows, classes, splits and commands."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold, train_test_split

Splits = list[tuple[np.ndarray, np.ndarray]]
"""The rows to train on and the rows to test on."""

VGG = "--model vgg-lstm --backbone timm/vgg16.tv_in1k"
NETWORKS = {
    "pcnn": "--model pcnn",
    "ocae": "--model ocae",
    "escnn": "--model escnn",
    "vgg-lstm": VGG,
}
CIC_2017 = ["cic-ids2017-mlcsv/stratified_12k.csv.gz", "cic-ids2017-mlcsv/multiclass_10k.csv.gz"]
_STRATIFIED_ROWS = 12_001
_FAMILIES = {
    "benign": "benign",
    "DDoS": "ddos",
    "DoS": "dos",
    "port scan": "portscan",
    "web attack": "web|xss|sql",
    "password guessing": "ftp|ssh",
}


@dataclass(frozen=True)
class System:
    train: str
    select: str | None = None


@dataclass(frozen=True)
class Line:
    """A line of the table."""

    title: str
    system: str
    paper: float | None = None
    measure: str = "accuracy"


@dataclass(frozen=True)
class Protocol:
    title: str
    files: list[str]
    split: Callable[[pd.Series], Splits]
    systems: dict[str, System]
    lines: list[Line]
    relabel: Callable[[str], str | None] = field(
        default=lambda label: label if label == "benign" else "attack"
    )


def _folds(count: int) -> Callable[[pd.Series], Splits]:
    folds = StratifiedKFold(count, shuffle=True, random_state=0)
    return lambda labels: [*folds.split(labels, labels)]


def _held_out(share: float, draw=lambda labels: labels.dropna()) -> Callable[[pd.Series], Splits]:
    def split(labels: pd.Series) -> Splits:
        drawn = draw(labels)
        parts = train_test_split(drawn.index, test_size=share, stratify=drawn, random_state=0)
        return [tuple(map(np.sort, parts))]

    return split


def _drawing(attacks: int, benign: int) -> Callable[[pd.Series], pd.Series]:
    return lambda labels: pd.concat(
        labels[labels == name].sample(count, random_state=0)
        for name, count in (("attack", attacks), ("benign", benign))
    )


def _quarter_of_20_540(labels: pd.Series) -> Splits:
    """Defaults were chosen on the second file, so all the test rows come from the first."""
    random = np.random.default_rng(0)
    tested = random.permutation(_STRATIFIED_ROWS)[:5_135]
    trained = random.permutation(np.setdiff1d(labels.index, tested))[:15_405]
    return [(np.sort(trained), np.sort(tested))]


def _family(label: str) -> str | None:
    return next((name for name, rule in _FAMILIES.items() if re.search(rule, label, re.I)), None)


def _six_classes(title: str, share: float) -> Protocol:
    paper = {"one-against-rest accuracy": 99.25, "precision": 91.71, "recall": 93.44}
    return Protocol(
        f"CIC 2017 and 2018, six classes, {title}",
        [
            CIC_2017[0],
            "cic-ids2017-mlcsv/friday_ddos_head_benign.csv.gz",
            "cse-cic-ids2018/[B-Si]*",
        ],
        _held_out(share),
        {"ocae": System("--model ocae --tune --trials 16", "--method hs")},
        [
            Line("`ocae`, accuracy", "ocae"),
            *(Line(f"mean {name}", "ocae", it, name) for name, it in paper.items()),
        ],
        _family,
    )


def _untuned(title: str, files: list[str], split: Callable[[pd.Series], Splits]) -> Protocol:
    systems = {name: System(options) for name, options in NETWORKS.items()}
    return Protocol(title, files, split, systems, [Line(f"`{name}`", name) for name in systems])


_EACH = "--partition ../subnets.parquet"
_COOPERATIVE = System(f"--model pcnn {_EACH}", _EACH)

PROTOCOLS = {
    "nsl-kdd": Protocol(
        "NSL-KDD 20%, binary, 10-fold",
        ["nsl-kdd/KDDTrain+_20Percent.txt.gz"],
        _folds(10),
        {
            "cooperative": _COOPERATIVE,
            "vector": System(f"{_COOPERATIVE.train} --branch vector", _EACH),
            "matrix": System(f"{_COOPERATIVE.train} --branch matrix"),
            "literal": System(
                f"{_COOPERATIVE.train} --scaling min-max",
                f"{_EACH} --error-weight 0.8 --iterations 300",
            ),
        },
        [
            Line("`pcnn`, cooperative", "cooperative", 99.89),
            Line("alone", "cooperative", 97.79, "accuracy alone"),
            Line("vector only", "vector", 95.78),
            Line("matrix only", "matrix", 96.54),
            Line("the paper's fitness and scaling", "literal", 99.89),
        ],
    ),
    "unsw-nb15": Protocol(
        "UNSW-NB15, binary, 10-fold",
        ["unsw-nb15/UNSW_NB15_training-set.csv.gz"],
        _folds(10),
        {"cooperative": _COOPERATIVE},
        [
            Line("`pcnn`, cooperative", "cooperative", 97.72),
            Line("alone", "cooperative", 94.39, "accuracy alone"),
        ],
    ),
    "six-80": _six_classes("80/20", 0.2),
    "six-70": _six_classes("70/30", 0.3),
    "ddos": Protocol(
        "CIC-DDoS2019, binary, 85/15",
        ["cic-ddos2019/*"],
        _held_out(0.15, _drawing(attacks=2_138, benign=1_180)),
        {
            "tuned": System("--model escnn --tune --trials 12"),
            "untuned": System("--model escnn"),
            "dense": System("--model escnn --dense"),
            "alone": System("--model escnn --no-context"),
        },
        [
            Line("`escnn`, accuracy", "tuned", 99.29),
            Line("detection rate", "tuned", 98.98, "detection rate"),
            Line("untuned", "untuned"),
            Line("dense", "dense"),
            Line("without actions", "alone"),
        ],
    ),
    "vgg-binary": Protocol(
        "CIC-IDS-2017, binary, 75/25",
        CIC_2017,
        _quarter_of_20_540,
        {"vgg": System(VGG)},
        [Line("`vgg-lstm`", "vgg", 99.46)],
    ),
    "vgg-classes": Protocol(
        "CIC-IDS-2017, 13 classes, 75/25",
        CIC_2017,
        _quarter_of_20_540,
        {"vgg": System(VGG)},
        [Line("`vgg-lstm`", "vgg", 98.86)],
        relabel=lambda label: label,
    ),
    "sample": _untuned("CIC-IDS-2017 sample, binary, 5-fold", CIC_2017[:1], _folds(5)),
    "corrected": _untuned(
        "CIC-IDS-2017 corrected, binary, 75/25",
        ["cic-ids2017-improved/*"],
        _held_out(0.25, _drawing(attacks=5_000, benign=5_000)),
    ),
}
