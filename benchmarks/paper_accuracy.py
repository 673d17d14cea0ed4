"""The four papers' protocols through the command, beside `trees` and six classical classifiers.

    python benchmarks/paper_accuracy.py [DIRECTORY [PROTOCOL...]]

Given a directory, it keeps its work there, and a second run goes on where the first stopped.
The protocols are named in `support/paper_protocols.py`, and by default all are run.
"""

import contextlib
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from support.harness import DATA, best, header, row, run
from support.paper_protocols import PROTOCOLS, Protocol, System
from threadpoolctl import threadpool_limits

from idsctl.features.encoding import MISSING, Encoding
from idsctl.parallel.threads import usable_cores

CLASSICAL = {
    "Naive Bayes": GaussianNB(),
    "Tree": DecisionTreeClassifier(random_state=0),
    "k-NN": KNeighborsClassifier(),
    "SVM": SVC(),
    "Forest": RandomForestClassifier(random_state=0),
    "Logistic": LogisticRegression(max_iter=500),
}
SVM_ROWS = 25_000
"""The most that it learns from, since its time grows with their square."""
MEASURES = {
    "accuracy": lambda truth, said: np.mean(truth == said),
    "detection rate": lambda truth, said: np.mean(said[truth != "benign"] != "benign"),
    "one-against-rest accuracy": lambda truth, said: np.mean(
        [(truth == name) == (said == name) for name in set(truth)]
    ),
    "precision": lambda truth, said: precision_score(truth, said, average="macro", zero_division=0),
    "recall": lambda truth, said: recall_score(truth, said, average="macro"),
}


def main(names: list[str]) -> None:
    run("idsctl partition --simulate --controllers 3")
    for name in names:
        write_splits(name, PROTOCOLS[name])
    splits = [each for each in Path().glob("*.split*") if each.stem in names]
    with ProcessPoolExecutor(usable_cores()) as pool:
        list(pool.map(run_split, sorted(splits, key=lambda it: it.suffix)))

    header("", "Paper", "idsctl", "New rows", "`trees`", *CLASSICAL, "Size")
    for name in names:
        tabulate(name, PROTOCOLS[name])
    if "ddos" in names:
        time_pruning()


def prepare(files: list[str], output: str) -> None:
    run(f"idsctl prepare {' '.join(f'{DATA}/flows/{file}' for file in files)} -o {output}")


def write_rows(source: str, rows: np.ndarray, target: Path | str, labels=None) -> None:
    with pq.ParquetFile(source) as file, pq.ParquetWriter(target, file.schema_arrow) as writer:
        flows = file.read()
        if labels is not None:
            flows = flows.set_column(flows.num_columns - 1, flows.field("label"), [labels])
        writer.write_table(flows.take(rows))
        writer.add_key_value_metadata(file.metadata.metadata)


def write_splits(name: str, protocol: Protocol) -> None:
    prepare(protocol.files, source := f"{name}.parquet")
    labels = pd.read_parquet(source, columns=["label"]).label.map(cache(protocol.relabel))
    for number, parts in enumerate(protocol.split(labels)):
        (directory := Path(f"{name}.split{number}")).mkdir(exist_ok=True)
        for part, rows in zip(("train", "test"), parts, strict=True):
            write_rows(source, rows, directory / f"{part}.parquet", labels.fillna("").tolist())


def run_split(directory: Path) -> None:
    """On one core. It writes what each system says of the test rows."""
    if (directory / "said.parquet").exists():
        return
    systems = PROTOCOLS[directory.stem].systems | {"trees": System("")}
    with contextlib.chdir(directory), threadpool_limits(1):
        said = pd.read_parquet("test.parquet", columns=["label"])
        selections: dict[str | None, str] = {None: ""}
        for name, system in systems.items():
            if system.select not in selections:
                run(f"idsctl select train.parquet {system.select} -j 1 -o {name}.features")
                selections[system.select] = f"--features {name}.features"
            features = selections[system.select]
            run(f"idsctl train train.parquet {system.train} {features} -j 1 -o {name}.joblib")
            run(f"idsctl detect test.parquet -m {name}.joblib -j 1 -o d && idsctl vote d -o v")
            said[name] = pd.read_parquet("v").predicted
            for controller, own in pd.read_parquet("d").groupby("controller"):
                said[f"{name}/{controller}"] = own.predicted.to_numpy()
        said.assign(**classical()).to_parquet("said.parquet")
    print(time.strftime("%X"), directory, file=sys.stderr)


def classical() -> dict[str, np.ndarray]:
    """They get the columns that `trees` got, on a logarithmic scale and standardised."""
    tables = [pq.read_table(f"{part}.parquet") for part in ("train", "test")]
    encoding = Encoding.fit(tables[0], joblib.load("trees.joblib")["features"])
    matrices = [encoding.matrix(table) for table in tables]
    known = {each.tobytes() for each in matrices[0]}
    said = {"is_new": np.array([each.tobytes() not in known for each in matrices[1]])}

    trained, tested = (np.arcsinh(np.where(each == MISSING, -1, each)) for each in matrices)
    scale, labels = StandardScaler().fit(trained).transform, tables[0]["label"].to_numpy()
    order = np.random.default_rng(0).permutation(len(labels))
    for name, peer in CLASSICAL.items():
        rows = order[:SVM_ROWS] if name == "SVM" else order
        with warnings.catch_warnings(action="ignore"):
            said[name] = peer.fit(scale(trained[rows]), labels[rows]).predict(scale(tested))
    return said


def tabulate(name: str, protocol: Protocol) -> None:
    splits = sorted(Path().glob(f"{name}.split*"))
    said = pd.concat([pd.read_parquet(each / "said.parquet") for each in splits])

    def share(measure: str, columns: list[str], rows: pd.DataFrame = said) -> str:
        values = [MEASURES[measure](rows.label.to_numpy(), rows[it].to_numpy()) for it in columns]
        return f"{100 * np.mean(values):.2f}"

    row(f"**{protocol.title}** ({len(said):,} tested)", *[""] * (5 + len(CLASSICAL)))
    compared, costed = set(), set()
    for line in protocol.lines:
        measure = line.measure.removesuffix(" alone")
        members = [column for column in said if column.startswith(f"{line.system}/")]
        ours = [line.system] if measure == line.measure else members
        size = np.mean([(each / f"{line.system}.joblib").stat().st_size for each in splits])
        row(
            line.title,
            line.paper or "",
            *(share(measure, ours, rows) for rows in (said, said[said.is_new])),
            *("" if measure in compared else share(measure, [it]) for it in ("trees", *CLASSICAL)),
            "" if line.system in costed else f"{size / 1e6:.1f} MB",
        )
        compared.add(measure)
        costed.add(line.system)


def time_pruning() -> None:
    """With every core, and nothing else running."""
    header("`escnn` on CIC-DDoS2019", "Scoring", "Multiplications")
    for name in ("tuned", "untuned", "dense"):
        model = f"ddos.split0/{name}.joblib"
        scoring = best(f"idsctl detect ddos.parquet -m {model} -o d")
        row(name, f"{scoring.seconds:.1f} s", multiplications(model))


def multiplications(model: str) -> str:
    if not (count := joblib.load(model)["members"][0]["history"]["multiplications"]):
        return ""
    dense, sparse, ran = (count[key] + count["elsewhere"] for key in ("dense", "sparse", "run"))
    return f"{ran / dense:.1%} of {dense:,} ({sparse / dense:.1%} by equation 7)"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (work := Path(*sys.argv[1:2] or [scratch])).mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(work):
            main(sys.argv[2:] or [*PROTOCOLS])
