"""The commands after `prepare`, each as a whole process beside its peer, if it has one.

Needs GNU time.
"""

import contextlib
import gzip
import tempfile
from pathlib import Path

from harness import HERE, KDD, best, header, row, run

TABLE_COPIES = 16


def compare(job: str, ours: str, peer: str = "", theirs: str = "") -> None:
    timing = best(f"idsctl {ours}")
    other = best(theirs).seconds if peer else None
    against = (f"{peer} {other:.2f} s", f"{other / timing.seconds:.2f}x") if other else ("", "")
    row(job, f"{timing.seconds:.2f} s", f"{timing.megabytes:.0f} MB", *against)


def main() -> None:
    peers = f"python {HERE}/peers.py"
    Path("large.csv").write_bytes(
        gzip.decompress((KDD / "KDDTrain+.txt.gz").read_bytes()) * TABLE_COPIES
    )
    Path("small.csv").write_bytes(
        gzip.decompress((KDD / "KDDTrain+_20Percent.txt.gz").read_bytes())
    )
    sizes = {"small": "25,192 rows", "large": "2.0 M rows"}

    header("Job", "idsctl", "Peak memory", "Peer", "Peer's time over ours")
    for size in sizes:
        run(f"idsctl prepare {size}.csv")
    small = "small.flows.parquet"
    compare("`select`, 25,192 rows", f"select {small}")
    compare("`select`, the paper's settings", f"select {small} --error-weight 0.8 --iterations 300")
    xgboost = f"{peers} train {small} peer.ubj"
    compare("`train` `trees --binary`", f"train {small} --binary", "XGBoost", xgboost)
    compare("`train` `pcnn --binary`", f"train {small} --binary --model pcnn")

    for size, name in sizes.items():
        detect = f"detect {size}.flows.parquet"
        xgboost = f"{peers} detect {size}.flows.parquet peer.ubj p.parquet"
        compare(f"`detect` `pcnn`, {name}", f"{detect} -m small.pcnn.joblib")
        compare(f"`detect` `trees`, {name}", f"{detect} -m small.trees.joblib", "XGBoost", xgboost)
        compare(f"`vote`, {name}", f"vote {size}.detections.parquet")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        main()
