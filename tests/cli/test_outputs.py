"""An output replaces nobody else's result, leaks nothing, and is what its name says."""

import json
import os
import shutil
import signal
import stat
import subprocess
import time
from pathlib import Path

import iot_site
import pandas as pd
import pytest
from packets import pcap
from support.cli import idsctl, reported, shell
from support.paths import COMMAND
from support.toy_data import toy_table
from support.votes import ATTACKER, cast


@pytest.fixture
def logs(toy):
    shutil.copy(toy / "model.joblib", "model")
    for seed, sensor in enumerate(["edge", "core"]):
        Path(sensor).mkdir()
        toy_table(seed=seed).to_csv(f"{sensor}/conn.csv", index=False)


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize(
    ("command", "default"),
    [
        ("prepare", "conn.flows.parquet"),
        ("select --iterations 1", "conn.features.parquet"),
        ("train", "conn.trees.joblib"),
        ("detect -m model", "conn.detections.parquet"),
    ],
)
def test_a_default_name_never_replaces_the_result_of_other_inputs(logs, command, default):
    idsctl(*command.split(), "edge/conn.csv")
    idsctl(*command.split(), Path("edge/conn.csv").absolute())
    before = Path(default).read_bytes()
    refusal = idsctl(*command.split(), "core/conn.csv", status=2).stderr
    assert "edge/conn.csv" in refusal and "-o" in refusal
    assert Path(default).read_bytes() == before
    idsctl(*command.split(), "core/conn.csv", "-o", default)


def test_nor_does_a_run_replace_what_another_has_written_meanwhile(logs):
    Path("slow").mkdir()
    os.mkfifo("slow/conn.pcap")
    with subprocess.Popen([COMMAND, "prepare", "slow/conn.pcap"], stderr=subprocess.PIPE) as slow:
        with Path("slow/conn.pcap").open("wb", buffering=0) as pipe:
            pipe.write(pcap(iot_site.build(2).packets[:99]))
            while not [*Path().glob(".idsctl-*")]:
                time.sleep(0.05)
            idsctl("prepare", "edge/conn.csv")
        assert b"edge/conn.csv" in slow.communicate()[1] and slow.returncode == 2
    assert reported("conn.flows.parquet")["provenance"]["inputs"] == ["edge/conn.csv"]


def test_a_directory_is_the_same_input_whatever_it_now_holds(logs):
    idsctl("prepare", "edge")
    Path("edge/conn.csv").rename("edge/newer.csv")
    idsctl("prepare", "edge")
    assert reported("edge.flows.parquet")["provenance"]["inputs"] == ["edge/newer.csv"]


def test_prepared_flows_are_the_same_input_as_their_table(logs):
    idsctl("prepare", "edge/conn.csv")
    for name in ("edge/conn.csv", "conn.flows.parquet", "edge/conn.csv"):
        idsctl("detect", name, "-m", "model")


def test_a_default_name_spares_an_earlier_pipes_result_and_a_strangers_file(logs):
    shell("idsctl prepare - < edge/conn.csv")
    before = Path("stdin.flows.parquet").read_bytes()
    assert "kept the earlier one" in shell("cat core/conn.csv | idsctl prepare -").stderr
    assert mode_of("stdin.flows.parquet") == 0o600
    assert Path("stdin.1.flows.parquet").read_bytes() == before
    assert Path("stdin.flows.parquet").read_bytes() != before
    toy_table().to_parquet("conn.flows.parquet")
    idsctl("prepare", "edge/conn.csv", status=2)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_a_new_output_is_no_more_readable_than_its_inputs(logs, mode):
    Path("edge/conn.csv").chmod(mode)
    os.utime("edge/conn.csv", (0, 0))
    shell(
        "umask 022; idsctl detect core/conn.csv edge/conn.csv -m model -o d && idsctl vote d -o v "
        "&& idsctl report v -o r.csv && idsctl detect edge -m model --state state -o found"
    )
    assert {*map(mode_of, ["d", "v", "r.csv", *Path("found").iterdir()])} == {mode}
    assert mode_of("state") == 0o600


def test_a_closed_directory_another_group_and_a_pipe_all_count_as_private(logs):
    Path("edge").chmod(0o700)
    shell("umask 022; idsctl prepare edge/conn.csv -o a; cat core/conn.csv | idsctl prepare - -o b")
    assert mode_of("a") == mode_of("b") == 0o600
    if not os.getuid():
        os.chown("core/conn.csv", 0, 65534)
        Path("core/conn.csv").chmod(0o640)
        idsctl("prepare", "core/conn.csv", "-o", "c")
        assert mode_of("c") == 0o600


@pytest.mark.parametrize("command", ["prepare edge/conn.csv", "detect edge -m model", "vote d"])
def test_a_table_that_is_named_as_csv_is_csv(logs, command):
    idsctl("detect", "edge", "-m", "model", "-o", "d")
    for name in ("rows.csv", "rows.parquet"):
        idsctl(*command.split(), "-o", name)
    as_text, stored = pd.read_csv("rows.csv"), pd.read_parquet("rows.parquet")
    assert [*as_text] == [*stored]
    assert as_text[["flow_id", "label"]].to_dict() == stored[["flow_id", "label"]].to_dict()


@pytest.mark.parametrize(
    "line",
    [
        "prepare edge -o x.json",
        "prepare edge -o x.csv.gz",
        "train edge -o x.csv",
        "report model -o x.parquet",
    ],
)
def test_a_name_that_promises_another_format_is_refused(logs, line):
    idsctl(*line.split(), status=2)
    assert not [*Path().glob("x.*")]


@pytest.mark.parametrize(
    "options", ["--model trees --model pcnn", "-o a --output b", "--labels a --labels b"]
)
def test_an_option_with_two_values_is_refused(logs, options):
    assert "takes one value" in idsctl("train", "edge", *options.split(), status=2).stderr
    idsctl("prepare", "edge", "-q", "-q", "-o", "same", "-o", "same", "-j", 2, "-j", 1)


def test_a_repeatable_option_adds_to_its_variables(monkeypatch):
    file = cast("a", [{"dst_port": port} for port in (21, 22, 23, 24)] * 3)
    monkeypatch.setenv("IDSCTL_ALLOW", "21")
    monkeypatch.setenv("IDSCTL_REPORT_ALLOW", "22")
    report = idsctl("report", file, "--allow", 23, "--json").json["artifacts"][0]
    assert (report["allowed"], report["attacks"]) == (9, 3)
    monkeypatch.setenv("IDSCTL_NEVER_BLOCK", ATTACKER)
    assert "# 0 rules" in idsctl("report", file, "--format", "nft", "--never-block", "::1").stdout
    monkeypatch.setenv("IDSCTL_ALLOW", "office")
    assert "IDSCTL_ALLOW" in idsctl("report", file, "--allow", 23, status=2).stderr


def test_eves_flow_id_survives_being_read_as_a_double():
    whole = (1 << 63) - 25
    alert = json.loads(idsctl("report", cast("a", [{"flow_id": whole}]), "--format", "eve").stdout)
    assert alert["flow_id"] == whole % (1 << 51) == float(alert["flow_id"])
    assert alert["alert"]["metadata"]["flow_id"] == [str(whole)]


def test_kill_9_leaves_no_copy_of_stdin(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    line, env = [COMMAND, "prepare", "-"], os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(line, stdin=subprocess.PIPE, env=env) as process:
        process.stdin.write(toy_table(rows=20_000).to_csv().encode())  # More than a pipe holds.
        opened = map(os.readlink, Path(f"/proc/{process.pid}/fd").iterdir())
        assert any(each.startswith(str(temporary)) for each in opened)
        process.kill()
    assert not [*temporary.iterdir()]


@pytest.mark.parametrize(
    "rest", ["-o out", "-o - | idsctl vote - -o - | idsctl report - -o out --format json"]
)
@pytest.mark.slow
def test_the_first_ctrl_c_on_a_live_pipe_finishes_the_output(site, rest):
    """The writer, like this test, may well live on. It has stopped inside a packet."""
    capture = pcap(iot_site.build(2).packets[:16_000])[:-9]
    Path("whole.pcap").write_bytes(capture)
    model = site / "model.joblib"
    expected = idsctl("detect", "whole.pcap", "-m", model, "--json").json["flows"]

    line = f"trap : INT; idsctl detect - -m {model} {rest}".replace("idsctl", COMMAND)
    with subprocess.Popen(
        ["bash", "-o", "pipefail", "-c", line],
        stdin=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as chain:
        chain.stdin.write(capture)
        chain.stdin.flush()
        deadline = time.monotonic() + 120
        while not [*Path().glob(".idsctl-*")]:  # The last command has begun its output.
            assert time.monotonic() < deadline
            time.sleep(0.05)
        os.killpg(chain.pid, signal.SIGINT)
        assert chain.wait(60) == 0
    report = json.loads(Path("out").read_text())["artifacts"][0] if "|" in rest else reported("out")
    assert report["flows"] == expected
    assert "interrupted" in [each["type"] for each in report["totals"]["warnings"]]
