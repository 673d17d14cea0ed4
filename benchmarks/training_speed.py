"""`train` beside the bare library and a plain loop, and networks' scoring beside eager torch."""

import json
from pathlib import Path

from support.harness import BENCHMARKS, PEERS, against, best, header, row, run, run_parts
from support.paper_protocols import NETWORKS
from support.prepared_flows import CIC, UNSW, accuracy, repeat, split

EAGER = f"python {BENCHMARKS}/support/eager_torch.py"
SCORED_ROWS = {"pcnn": 2_000_000, "ocae": 2_000_000, "escnn": 1_000_000, "vgg-lstm": 10_000}
PATIENCE = 2
"""The plain loop is stopped once it has had this many times our time."""


def networks() -> None:
    split(UNSW)
    header("`train`", "idsctl", "Peak memory", "Accuracy", "Plain loop", "Its best", "Ratio")
    for name, options in NETWORKS.items():
        repeat("test", min(SCORED_ROWS[name] // 2, 60_000), "tested")
        ours = run(f"{EAGER} keep {name}.pt train train --binary {options} -o {name}")
        run(f"idsctl detect tested -m {name} -o ours")
        goal, most = accuracy("ours")[0], PATIENCE * ours.seconds
        run(f"{EAGER} train train tested {name}.pt {name} {goal} {most} > epochs")
        seconds, accuracies = zip(*map(json.loads, Path("epochs").open()), strict=True)  # noqa: SIM115
        over = "over " * (accuracies[-1] < goal)
        row(
            f"`{name}`",
            *against(ours),
            f"{goal:.2%}",
            f"{over}{seconds[-1]:.0f} s",
            f"{max(accuracies):.2%}",
            f"{over}{seconds[-1] / ours.seconds:.1f}x",
        )

    header("`detect`", "Flows", "idsctl", "Peak memory", "Eager torch", "Ratio", "Its batch")
    for name, rows in SCORED_ROWS.items():
        run(f"{EAGER} best_batch test {name}.pt {name} > batch")
        batch = int(Path("batch").read_text())
        for count in (min(rows // 10, 20_000), rows):
            repeat("test", count, "flows")
            ours = best(f"idsctl detect flows -m {name} -o ours", 2)
            theirs = best(f"{EAGER} detect flows {name}.pt {name} {batch} theirs", 2)
            assert abs(accuracy("ours")[0] - accuracy("theirs")[0]) < 0.01
            row(f"`{name}`", f"{count:,}", *against(ours, theirs), batch)


def boosting() -> None:
    header("`train --binary`", "idsctl", "Peak memory", "Same boosting", "Ratio", "300 trees")

    def compare(job: str, flows: str, repeats: int) -> None:
        ours = best(f"idsctl train {flows} --binary -o model", repeats)
        alike, plain = (
            best(f"{PEERS} {script} {flows} peer.ubj", repeats)
            for script in ("train_alike", "train")
        )
        row(job, *against(ours, alike), f"{plain.seconds:.2f} s")

    for name, pattern in {"UNSW-NB15": UNSW, "CIC-IDS-2017 corrected": CIC}.items():
        split(pattern)
        compare(f"{name}, 20,000 rows", "train", 3)
    repeat("test", 1_000_000, "large", noise=0.05)
    compare("The latter with noise, 1 M", "large", 1)


def ten_million() -> None:
    split(CIC)
    repeat("test", 10_000_000, "large", noise=0.05)
    header("Job", "Time", "Peak memory")
    for job, options in {"10 M": "", "10 M, `pcnn --epochs 1`": "--model pcnn --epochs 1"}.items():
        row(f"`train`, {job}", *against(run(f"idsctl train large --binary {options} -o model")))
    row("`select`, 20,000 rows", *against(run("idsctl select train -o features")))


PARTS = {"networks": networks, "boosting": boosting, "ten-million": ten_million}

if __name__ == "__main__":
    run_parts(PARTS)
