"""What a sensor pays: starting up, going from packets to verdicts, and sharing a cluster."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import distributed
import pyarrow.parquet as pq
from support.harness import (
    BENCHMARKS,
    DATA,
    ENVIRONMENT,
    PEERS,
    against,
    best,
    header,
    row,
    run,
    run_parts,
)
from support.large_captures import write_real
from support.prepared_flows import UNSW, split

SMALL = DATA / "captures/traffic/desktop_web_1.pcap"
TRAIN = f"idsctl train {DATA}/flows/iot-23 -o model"
SENSORS, SENSOR_PACKETS = 4, 5_000_000


def startup() -> None:
    run(TRAIN)
    script = BENCHMARKS.parent / "completions/idsctl.bash"
    words = "COMP_WORDS=(idsctl train --m); COMP_CWORD=2; _idsctl idsctl --m train"
    detect = f"idsctl detect {SMALL} -m model"
    lines = {
        "`import typer`": "python -c 'import typer'",
        "`idsctl --help`": "idsctl --help",
        "`idsctl train --help`": "idsctl train --help",
        "Completion in bash": f"bash -c '. {script}; {words}; [ $COMPREPLY ]'",
        "`detect`, 4,631 packets": detect,
        "The same with `--state`": f"rm -f state; {detect} --state state",
        "With nothing new": f"{detect} --state state",
    }
    timings = {name: best(line, 7) for name, line in lines.items()}
    header("Start-up", "Time", "Peak memory", "Over importing typer")
    for name, timing in timings.items():
        row(name, *against(timing), f"{timing.seconds / timings['`import typer`'].seconds:.1f}x")


def pipeline() -> None:
    run(f"{TRAIN}; idsctl prepare {DATA}/flows/iot-23 -o flows; {PEERS} train_light flows peer.txt")
    header("Packets", "Flows", "Packets a second", "idsctl", "Peak memory", "Peer", "Ratio")
    for packets, repeats in ((0, 3), (5_000_000, 1), (20_000_000, 1)):
        packets = write_real("capture", packets) if packets else 4631
        capture = "capture" if repeats == 1 else SMALL
        os.sync()
        ours = best(f"idsctl detect {capture} -m model -o - | idsctl vote - -o verdicts")
        theirs = best(f"{PEERS} detect_capture {capture} peer.txt theirs", repeats)
        counts = packets, pq.read_metadata("verdicts").num_rows, packets / ours.seconds
        row(*(f"{count:,.0f}" for count in counts), *against(ours, theirs))


def cluster() -> None:
    run(TRAIN)
    split(UNSW)
    Path("in").mkdir()
    for sensor in range(SENSORS):
        write_real(f"in/{sensor}.pcap", SENSOR_PACKETS, late=sensor)
    os.sync()
    jobs = {
        f"`detect`, {SENSORS} sensors of 5 M packets": ("idsctl detect in -m model", 3),
        "`train --model ocae --folds 2`": ("idsctl train train --binary --model ocae --folds 2", 1),
    }
    header("Job", "`--jobs 1`", "`--jobs 2`", "`--cluster`, two workers", "A worker's peak")
    with _dask() as address:
        for name, (line, repeats) in jobs.items():
            ways = "--jobs 1", "--jobs 2", f"--cluster {address}"
            timings = [best(f"{line} -o out{n} {way}", repeats) for n, way in enumerate(ways)]
            row(name, *(f"{each.seconds:.1f} s" for each in timings), _worker_peak(address))
            assert "detect" not in line or pq.read_table("out0").equals(pq.read_table("out2"))


def _worker_peak(address: str) -> str:
    """The most memory that either has held since it started."""
    with distributed.Client(address) as client:
        statuses = "".join(client.run(Path("/proc/self/status").read_text).values())
    kilobytes = max(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses)))
    return f"{kilobytes / 1024:,.0f} MB"


@contextmanager
def _dask() -> Iterator[str]:
    """A scheduler and two workers, on loopback."""
    worker = "worker --no-nanny --nthreads 1"
    with ExitStack() as stack:
        for role in ("scheduler --port 0 --dashboard-address 127.0.0.1:0", worker, worker):
            options = f"{role} --host 127.0.0.1 --no-dashboard --scheduler-file address"
            line = [sys.executable, "-m", "dask", *options.split()]
            process = subprocess.Popen(line, env=ENVIRONMENT, stderr=subprocess.DEVNULL)
            stack.callback(stack.enter_context(process).kill)
        time.sleep(6)
        yield json.loads(Path("address").read_text())["address"]


PARTS = {"startup": startup, "pipeline": pipeline, "cluster": cluster}

if __name__ == "__main__":
    run_parts(PARTS)
