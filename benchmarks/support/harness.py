"""What the benchmarks share: where the data is, timing a whole process, and printing a table."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

BENCHMARKS = Path(__file__).absolute().parents[1]
DATA = Path(os.environ.get("IDSCTL_DATA", BENCHMARKS.parents[1] / "shared" / "data")).absolute()
PEERS = f"python {BENCHMARKS}/support/peers.py"
KDD = DATA / "flows" / "nsl-kdd"
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "PYTHONDONTWRITEBYTECODE": "",  # An installed package has its bytecode.
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float


def run(line: str) -> Timing:
    """Run a shell command in the working directory. GNU time reports its peak memory."""
    began = time.perf_counter()
    timed = ["time", "--format", "%M", "--output", "peak", "sh", "-c", line]
    done = subprocess.run(timed, env=ENVIRONMENT, capture_output=True, text=True)
    if done.returncode not in (0, 4):
        sys.exit(f"{line}\n{done.stderr}")
    return Timing(time.perf_counter() - began, int(Path("peak").read_text().split()[-1]) / 1024)


def best(line: str, repeats: int = 3) -> Timing:
    return min((run(line) for _ in range(repeats)), key=lambda timing: timing.seconds)


def against(ours: Timing, theirs: Timing | None = None) -> list[str]:
    """Cells for our time and memory, and for any peer's time and that over ours."""
    peer = [f"{theirs.seconds:.2f} s", f"{theirs.seconds / ours.seconds:.2f}x"] if theirs else []
    return [f"{ours.seconds:.2f} s", f"{ours.megabytes:,.0f} MB", *peer]


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def run_parts(parts: dict[str, Callable[[], None]]) -> None:
    """Run those that the command line names, or all, each in an empty directory."""
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            parts[name]()
