"""What every command promises: names, streams, exit codes and help."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import typer.main
from support.cli import idsctl, on_a_full_disk, shell
from support.paths import COMMAND
from support.toy_data import toy_table

from idsctl import __version__
from idsctl.artifacts.default_names import default_name
from idsctl.cli.main import app

COMMANDS = typer.main.get_command(app).commands


def test_there_are_seven_commands():
    assert [*COMMANDS] == ["prepare", "select", "train", "partition", "detect", "vote", "report"]
    assert idsctl("--version").stdout == f"idsctl {__version__}\n"


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("caps/monday.pcap.gz", "monday.x"),
        ("monday.detections.parquet", "monday.x"),
        ("KDDTrain+_20Percent.txt.gz", "KDDTrain+_20Percent.x"),
        ("sensor.2026.03.02", "sensor.2026.03.02.x"),
        ("monday.pcap1", "monday.pcap1.x"),
        ("-", "stdin.x"),
    ],
)
def test_default_outputs_are_named_after_the_input(argument, expected):
    assert default_name(argument, "x") == expected


@pytest.mark.slow
def test_quiet_commands_print_nothing_and_write_to_the_working_directory(toy):
    result = shell(
        f"idsctl prepare {toy}/train.csv -q && idsctl train train.flows.parquet -q"
        " && idsctl train train.flows.parquet --model pcnn --epochs 1 -q"
        " && idsctl detect train.flows.parquet -m train.pcnn.joblib -q"
    )
    assert result.stdout == result.stderr == ""
    assert {path.name for path in Path().iterdir()} == {
        "train.flows.parquet",
        "train.trees.joblib",
        "train.pcnn.joblib",
        "train.detections.parquet",
    }


def test_json_is_one_object_and_messages_go_to_stderr(toy):
    result = idsctl("train", toy / "flows.parquet", "--json")
    assert result.json["output"] == "flows.trees.joblib"
    assert result.json["validation"]["metrics"]["accuracy"] > 0.95
    assert "Held out" in result.stderr


def test_exit_codes_tell_attacks_from_damage_and_attacks_win(toy):
    model, table = toy / "model.joblib", toy_table(seed=2)
    table[table.label == "normal"].to_csv("calm.csv", index=False)
    Path("damaged.csv").write_text(table.to_csv(index=False) + "1,2\n")

    idsctl("detect", "calm.csv", "-m", model, "--fail-on-attack", status=0)
    idsctl("detect", "damaged.csv", "-m", model, status=4)
    idsctl("detect", "damaged.csv", "-m", model, "--fail-on-attack", status=3)
    idsctl("vote", "damaged.detections.parquet", status=4)
    idsctl("vote", "damaged.detections.parquet", "--fail-on-attack", status=3)
    assert "line 602" in idsctl("report", "damaged.verdicts.parquet").stdout


@pytest.mark.parametrize(
    "line",
    [
        "partition",
        "partition {toy}/train.csv --simulate",
        "partition {toy}/train.csv --nodes 5",
        "partition --simulate --period 5",
        "partition --simulate --nodes 2000000 --duration 60",
        "train {toy}/flows.parquet --training own",
        "train {toy}/flows.parquet --training federated --partition {toy}/subnets.parquet",
        "vote {toy}/detections.parquet --skew nan",
        "train {toy}/flows.parquet --predictions p.parquet",
        "train {toy}/flows.parquet --folds 2 --predictions same -o same",
        "train {toy}/flows.parquet --branch vector",
        "train {toy}/flows.parquet --model oracle",
        "prepare {toy}/train.csv -o - --json",
        "prepare {toy}/train.csv --label a --labels b.csv",
        "detect {toy}/test.csv -m {toy}/model.joblib --controller c9",
        "report {toy}/verdicts.parquet -o audit.pdf",
    ],
)
def test_wrong_usage_exits_with_2_and_writes_nothing(toy, line):
    assert idsctl(*line.format(toy=toy).split(), status=2).stderr
    assert not any(Path().iterdir())


def test_a_closed_pipe_ends_the_run_quietly(site):
    assert shell(f"idsctl prepare {site}/monday.pcap -o - | head -c 1 >/dev/null").stderr == ""


def test_a_closed_pipe_never_passes_for_no_attack(toy):
    def exit_code(*line):
        reading, writing = os.pipe()
        os.close(reading)
        with os.fdopen(writing) as closed:
            return subprocess.run([COMMAND, *line, "--fail-on-attack"], stdout=closed).returncode

    detections = toy / "detections.parquet"
    assert exit_code("report", detections) == exit_code("vote", detections, "--json") == 3
    assert exit_code("detect", toy / "test.csv", "-m", toy / "model.joblib", "--json") == 3
    assert exit_code("report", toy / "flows.parquet") == 1


def test_a_full_disk_leaves_the_old_output_and_says_so(toy):
    Path("out").write_text("old")
    for line in (f"prepare {toy}/train.csv -o out", f"report {toy}/verdicts.parquet -o out"):
        assert "out: not written" in on_a_full_disk(f"idsctl {line}").stderr
    assert [path.read_text() for path in Path().iterdir()] == ["old"]
    said = shell(f"idsctl report {toy}/flows.parquet >/dev/full", status=1).stderr
    assert said == "idsctl: error: stdout: not written: No space left on device\n"


def test_options_come_from_the_environment_unless_they_are_typed(toy, monkeypatch):
    variables = {
        "QUIET": 1,
        "MODEL": toy / "model.joblib",
        "OUTPUT": "shared",
        "DETECT_OUTPUT": "own",
        "FORMAT": "csv",
        "FAIL_ON_ATTACK": "yes",
        "REPORT_FAIL_ON_ATTACK": "no",
        "EXPIRE": 60,
        "EPOCHS": 3,
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"IDSCTL_{name}", str(value))
    assert idsctl("detect", toy / "test.csv", status=3).stderr == ""
    assert idsctl("report", "own").stdout.startswith("rank,")
    assert idsctl("report", "own", "--format", "text").stdout.startswith("own:")
    assert "in force for 60 s" in idsctl("report", "own", "--format", "nft").stdout
    idsctl("report", "own", "-o", "own.json")
    idsctl("train", toy / "flows.parquet")
    assert Path("own.json").read_text().startswith("{")
    assert {path.name for path in Path().iterdir()} == {"own", "own.json", "flows.trees.joblib"}

    monkeypatch.setenv("IDSCTL_TOP", "many")
    assert "IDSCTL_TOP" in idsctl("report", "own", status=2).stderr


def test_every_command_can_be_quiet(toy):
    for line in [
        f"select {toy}/flows.parquet --iterations 1",
        "partition --simulate",
        f"vote {toy}/detections.parquet",
    ]:
        result = idsctl(*line.split(), "--quiet")
        assert result.stdout == result.stderr == ""
    homeless = "env -u MPLCONFIGDIR -u XDG_CONFIG_HOME HOME=/dev/null"
    assert shell(f"{homeless} idsctl report {toy}/flows.parquet -q -o page.html").stderr == ""


def test_a_stream_that_is_cut_short_is_an_error_downstream(site):
    shell(f"idsctl detect {site}/monday.pcap -m {site}/model.joblib -o - >whole.arrow")
    whole = Path("whole.arrow").read_bytes()
    closing_batch = whole.rindex(b"\xff\xff\xff\xff", 0, whole.index(b"idsctl.totals"))
    for length in (closing_batch, len(whole) // 2):
        Path("part.arrow").write_bytes(whole[:length])
        assert "cut short" in idsctl("vote", "part.arrow", status=1).stderr
    assert not Path("part.verdicts.parquet").exists()


def test_termination_leaves_the_old_output_and_no_draft(site):
    shutil.copy(site / "monday.csv", "out.parquet")
    with subprocess.Popen(
        [COMMAND, "prepare", "-", "-o", "out.parquet"], stdin=subprocess.PIPE
    ) as run:
        run.stdin.write((site / "monday.pcap").read_bytes())
        while len(os.listdir()) < 2:  # noqa: PTH208
            time.sleep(0.05)
        run.terminate()
        assert run.wait(60) == 128 + signal.SIGTERM
    assert [path.name for path in Path().iterdir()] == ["out.parquet"]
    assert Path("out.parquet").read_bytes() == (site / "monday.csv").read_bytes()
