"""At a terminal: completion in real shells, and progress bars."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import generate
import pytest
from support.paths import COMMAND, ROOT
from support.requirements import program

COMPLETIONS = ROOT / "completions"
COMPLETED = {
    "det": "detect",
    "detect --false": "detect --false-alarm-rate",
    "detect mon": "detect monday.pcap",
    "detect x -m si": "detect x -m site.joblib",
    "train --model vg": "train --model vgg-lstm",
    "report x --format ht": "report x --format html",
    "report --format=ev": "report --format=eve",
    "vote --rule w": "vote --rule weighted",
    "report --top mon": "report --top mon",
}


@pytest.fixture(autouse=True)
def _with_files():
    for name in ("monday.pcap", "site.joblib"):
        Path(name).touch()


def at_terminal(line, typed=""):
    """Return all that a program shows, until it ends."""
    ours, theirs = pty.openpty()
    settings = {"TERM": "xterm", "COLUMNS": "120", "HOME": str(Path.cwd())}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen(["setsid", "-wc", *line], env=os.environ | settings, **streams) as run:
        shown = b""
        for keys in typed:
            while not shown.endswith(b"ready>") and b"ready>" not in shown[-30:]:
                assert select.select([ours], [], [], 30)[0], shown
                shown += os.read(ours, 1 << 16)
            shown += b" " * 30
            os.write(ours, keys.encode())
        while run.poll() is None or select.select([ours], [], [], 0)[0]:
            shown += os.read(ours, 1 << 16) if select.select([ours], [], [], 0.05)[0] else b""
    os.close(ours)
    os.close(theirs)
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", shown.decode())


def test_the_completions_are_current():
    for name, script in generate.scripts().items():
        assert (COMPLETIONS / name).read_text() == script, "run completions/generate.py"


@pytest.mark.parametrize(
    ("shell", "startup", "loading"),
    [
        ("bash", ".bashrc", f"source {COMPLETIONS}/idsctl.bash"),
        ("zsh", ".zshrc", f"fpath+={COMPLETIONS}; autoload compinit; compinit -u -D"),
    ],
    ids=["bash", "zsh"],
)
def test_tab_completes_in(shell, startup, loading):
    Path(startup).write_text(f"{loading}\nPS1='ready>'\nidsctl() {{ echo \"$*\" >>ran; }}\n")
    at_terminal([program(shell), "-i"], [*(f"idsctl {each}\t\n" for each in COMPLETED), "exit\n"])
    assert Path("ran").read_text().splitlines() == [*COMPLETED.values()]


def test_tab_completes_in_fish():
    asked = "; echo ---;".join(f"complete -C 'idsctl {each}'" for each in COMPLETED)
    line = [program("fish"), "--no-config", "-c", f"source {COMPLETIONS}/idsctl.fish; {asked}"]
    answers = subprocess.check_output(line, text=True, env=os.environ | {"HOME": str(Path.cwd())})
    for (typed, expected), offered in zip(COMPLETED.items(), answers.split("---\n"), strict=True):
        words = [each.split("\t")[0] for each in offered.splitlines()]
        assert words == [expected.split()[-1]] * (typed != expected)


def test_a_bar_has_the_rate_and_the_time_left_unless_the_run_is_quiet(site):
    line = [COMMAND, "detect", site / "tuesday.pcap", "-m", site / "model.joblib"]
    assert re.search(r"Reading .* MB of .* MB, .*B/s, 0:00:\d\d left", at_terminal(line))
    assert at_terminal([*line, "--quiet"]) == ""
