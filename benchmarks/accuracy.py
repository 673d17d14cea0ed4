"""Errors on rows of KDDTrain+ that its 20% file lacks, after training on that file alone."""

import contextlib
import gzip
import tempfile
from pathlib import Path

import pandas as pd
from harness import HERE, KDD, header, row, run

TESTED_ROWS = slice(25_192, -50_000)
"""Those before are the 20% file, and settings were chosen on those after."""
SEEDS = (0, 1, 2)
COMMITTEE = "--binary --features features.parquet --partition subnets.parquet"
MODELS = {
    "`pcnn`, three controllers voting": f"--model pcnn {COMMITTEE}",
    "the same, vector branch only": f"--model pcnn --branch vector {COMMITTEE}",
    "the same, matrix branch only": f"--model pcnn --branch matrix {COMMITTEE}",
    "the same, min-max scaling": f"--model pcnn --scaling min-max {COMMITTEE}",
    "`pcnn`, one model, all classes": "--model pcnn",
    "`trees`": "",
    "`trees`, selected features": "--features features.parquet",
    "`trees`, features by the paper's fitness": "--features paper.parquet",
}


def main() -> None:
    lines = gzip.decompress((KDD / "KDDTrain+.txt.gz").read_bytes()).decode().splitlines()
    features, labels, _ = zip(*(line.rsplit(",", 2) for line in lines[TESTED_ROWS]), strict=True)
    Path("other-rows.csv").write_text("\n".join(features))
    is_attack = pd.Series(labels) != "normal"
    run(f"idsctl prepare {KDD}/KDDTrain+_20Percent.txt.gz -o data.parquet")

    def errors(flagged: pd.Series) -> int:
        return int((flagged.to_numpy() != is_attack).sum())

    results: dict[str, list[int]] = {}
    kept: dict[str, list[int]] = {"features": [], "paper": []}
    for seed in SEEDS:
        select = f"idsctl select data.parquet --seed {seed}"
        run(f"{select} -o features.parquet")
        run(f"{select} --error-weight 0.8 --iterations 300 -o paper.parquet")
        run(f"idsctl partition --simulate --controllers 3 --seed {seed}")
        for name, sizes in kept.items():
            sizes.append(int(pd.read_parquet(f"{name}.parquet").selected.sum()))
        for name, options in MODELS.items():
            run(f"idsctl train data.parquet {options} --seed {seed} -o model.joblib")
            run(
                "idsctl detect other-rows.csv -m model.joblib -o d.parquet && idsctl vote d.parquet"
            )
            verdicts = pd.read_parquet("d.verdicts.parquet", columns=["attack"])
            results.setdefault(name, []).append(errors(verdicts.attack))
            if "voting" in name:
                alone = pd.read_parquet("d.parquet").groupby("controller").attack.agg(errors)
                results.setdefault("the same, each alone (mean)", []).append(round(alone.mean()))

    run("idsctl prepare other-rows.csv -o other.parquet")
    run(f"python {HERE}/peers.py train data.parquet peer.ubj")
    run(f"python {HERE}/peers.py detect other.parquet peer.ubj peer.parquet")
    results["XGBoost, 300 trees (no randomness)"] = [errors(pd.read_parquet("peer.parquet").attack)]

    header("Model", f"Errors in {len(labels):,}, by seed", "Mean accuracy")
    for name, counts in results.items():
        row(name, ", ".join(map(str, counts)), f"{1 - sum(counts) / len(counts) / len(labels):.2%}")
    print(f"\nFeatures kept: {kept['features']} by default, {kept['paper']} by the paper's fitness")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        main()
