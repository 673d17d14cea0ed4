"""`train` on an idle machine and beside a busy process for each core, by how OpenMP threads wait.

    python benchmarks/training_contention.py [--models MODEL...] [--spin-counts N...] [--repeats N]

A spin count of 300000 is OpenMP's default, and 0 is `OMP_WAIT_POLICY=PASSIVE`. Needs GNU time.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from support.harness import best, header, row
from support.prepared_flows import UNSW, split

MODELS = {
    "trees": "",
    "pcnn": "--epochs 8",
    "ocae": "--epochs 8",
    "escnn": "--epochs 8",
    "baseline": "",
}


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            loop = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(loop.kill)
        yield


def compare(models: list[str], spin_counts: list[int], repeats: int) -> None:
    split(UNSW)
    header("`train`", "Spin count", "Idle", "Busy", "Ratio")
    for model in models:
        for count in (None, *spin_counts):
            setting = "" if count is None else f"GOMP_SPINCOUNT={count}"
            line = f"{setting} idsctl train train --binary --model {model} {MODELS[model]} -o model"
            line = f"env -u OMP_WAIT_POLICY -u GOMP_SPINCOUNT {line}"
            idle = best(line, max(2, repeats)).seconds  # The first may have to compile.
            with busy_cores():
                busy = best(line, repeats).seconds
            name = "idsctl's" if count is None else f"{count:,}"
            row(f"`{model}`", name, f"{idle:.1f} s", f"{busy:.1f} s", f"{busy / idle:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["trees", "pcnn"])
    parser.add_argument("--spin-counts", nargs="*", type=int, default=[300_000])
    parser.add_argument("--repeats", type=int, default=1)
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        compare(**vars(parser.parse_args()))
