"""A reason to doubt a result reaches the user: under --quiet, through artifacts, in any format."""

import io
import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from packets import UDP, Packet, pcap
from support.cli import idsctl, prepared, reported, shell, warned
from support.paths import COMMAND, ROOT
from support.toy_data import toy_table
from support.traffic import CLIENT, NOON, SERVER
from support.votes import cast

from idsctl.diagnostics.warnings import ResultWarning, WarningType
from idsctl.reports.registry import FORMATS


def top_of(report, format):
    """What a reader of this format meets first."""
    match format:
        case "json":
            return str(next(iter(json.loads(report).values())))
        case "csv":
            return str(pd.read_csv(io.StringIO(report)).iloc[0].tolist())
        case "eve":
            return str(json.loads(report.splitlines()[0])["engine"])
        case "html":
            return report.partition("<body>")[2].partition("<section>")[0]
    return report.splitlines()[0]


@pytest.fixture
def unlike(toy):
    """Detections of flows that are unlike the training data, and their verdicts."""
    toy_table(seed=2).eval("noise = noise + 50").to_csv("new.csv", index=False)
    return [
        idsctl("detect", "new.csv", "-m", toy / "model.joblib", "-o", "detections", "-q"),
        idsctl("vote", "detections", "-o", "verdicts", "-q"),
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_a_warning_is_shown_under_quiet_and_heads_every_report(unlike, format):
    reports = [idsctl("report", it, "--format", format, "-q") for it in ("detections", "verdicts")]
    for result in unlike + reports:
        assert result.stderr.count("unlike the training data in noise") == 1
    for result in reports:
        top = top_of(result.stdout, format)
        assert "drift" in top and "unlike the training data" in top


def test_a_terminal_or_a_mail_shows_a_warning_once(unlike):
    assert shell("idsctl report verdicts 2>&1").stdout.count("unlike the training data") == 1


def test_each_voter_on_the_same_flows_keeps_its_warnings(unlike):
    idsctl("train", "new.csv", "-o", "local")
    idsctl("detect", "new.csv", "-m", "local", "--controller", "a", "-o", "first")
    assert warned(idsctl("vote", "first", "detections", "--json").json, "drift")


def test_a_vote_that_lacks_a_controller_says_so(toy):
    idsctl("detect", toy / "test.csv", "-m", toy / "model.joblib", "--controller", "c1", "-o", "d")
    assert "c2, c3" in warned(idsctl("vote", "d", "--json").json, "absent_voter")


@pytest.mark.parametrize("format", FORMATS)
def test_many_warnings_of_one_type_hide_no_other_and_stay_text(format):
    many = [ResultWarning(WarningType.GAP, f"=gap {n} <b>\n\x1b") for n in range(99)]
    file = cast("a", [{}], warnings=[*many, ResultWarning(WarningType.OVERLAP, "overlaps")])
    result = idsctl("report", file, "--format", format)
    assert "overlap" in result.stdout and "overlaps" in result.stderr
    assert len(result.stderr.splitlines()) < 12 and "\x1b" not in result.stdout + result.stderr
    assert format != "html" or "<b>" not in result.stdout


def test_input_that_was_damaged_upstream_never_passes_for_clean(toy):
    calm = toy_table(seed=1).query("label == 'normal'")
    Path("calm.csv").write_text(calm.to_csv(index=False) + "1,2\n")
    model = toy / "model.joblib"
    idsctl("prepare", "calm.csv", "-o", "flows", status=4)
    idsctl("detect", "flows", "-m", model, "-o", "d", "--fail-on-attack", status=4)
    assert "calm.csv, line" in idsctl("detect", "flows", "-m", model, "-o", "d", "-q").stderr
    idsctl("vote", "d", "-o", "v", status=4)
    for artifact in ("d", "v"):
        for format in FORMATS:
            line = "report", artifact, "--format", format
            assert "damage" in top_of(idsctl(*line, "--fail-on-attack", status=4).stdout, format)
        idsctl("report", artifact)
    chain = f"idsctl detect flows -m {model} -o - | idsctl report - --fail-on-attack"
    assert shell(chain, status=4).stdout.startswith("Warning (damage): calm.csv")


@pytest.mark.parametrize("command", ["train", "select --iterations 1"])
def test_what_was_learned_from_damaged_input_says_so(command):
    Path("table.csv").write_text(toy_table().to_csv(index=False) + "1,2\n")
    idsctl(*command.split(), "table.csv", "-o", "learned", status=4)
    assert idsctl("report", "learned").stdout.startswith("Warning (damage): table.csv")


def test_the_doubts_among_a_format_1_artifacts_notes_are_warnings():
    shutil.copy(ROOT / "tests/fixtures/format-1/trees.detections.parquet", "old")
    stored = json.loads(pq.read_metadata("old").metadata[b"idsctl.totals"])["notes"]
    report = idsctl("report", "old", "--json").json
    assert [warned(report, "drift")] == stored
    assert report["artifacts"][0]["totals"]["notes"] == []
    assert "--ignore-drift" in idsctl("report", "old", "--format", "nft").stdout


def test_a_live_pipe_warns_before_it_closes(site):
    strange = [Packet(NOON + n, ("10.9.0.1", 2000 + n), SERVER, 132, 1400) for n in range(2000)]
    line = ["timeout", "100", COMMAND, "detect", "-", "-m", site / "model.joblib", "-qo", "-"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(line, **pipes) as detect:
        detect.stdin.write(pcap(strange, snap=60))
        detect.stdin.flush()
        batches = pa.ipc.open_stream(detect.stdout).iter_batches_with_custom_metadata()
        told = next(it[b"idsctl.warnings"] for _, it in batches if it and b"idsctl.warnings" in it)
        assert b"drift" in told and b"[drift]" in detect.stderr.readline()
        detect.communicate()


def seconds(first, count, step=1):
    return [NOON + first + step * n for n in range(count)]


def as_capture(times):
    return pcap(Packet(time, CLIENT, SERVER, UDP) for time in times)


def as_log(times):
    ends = {"id.orig_h": CLIENT[0], "id.orig_p": 9, "id.resp_h": SERVER[0], "id.resp_p": 53}
    rest = {"proto": "udp", "duration": 0, "conn_state": "S0", "history": "D"}
    counts = {f"{it}_{n}": 1 for it in ("orig", "resp") for n in ("bytes", "pkts", "ip_bytes")}
    return "".join(json.dumps({"ts": it} | ends | rest | counts) + "\n" for it in times).encode()


@pytest.mark.parametrize("written", [as_capture, as_log])
@pytest.mark.parametrize(
    ("files", "has_gap"),
    [
        ({"s1": seconds(0, 300), "s2": seconds(300, 300)}, False),
        ({"s1": seconds(0, 300), "s3": seconds(600, 300)}, True),
        ({"s1": seconds(0, 300), "s9": seconds(9000, 300)}, True),
        ({"monday": seconds(0, 300), "friday": seconds(400_000, 300)}, False),
        ({"s1": seconds(0, 30, 100), "s2": seconds(3150, 300)}, False),
        ({"s1": seconds(0, 2), "s2": seconds(400, 2)}, False),
    ],
    ids=["whole", "file lost", "sensor down", "unrelated", "quiet night", "sparse"],
)
def test_a_gap_in_a_sensors_files_is_a_warning(written, files, has_gap):
    for name, times in files.items():
        Path(name).write_bytes(written(times))
    assert bool(warned(prepared(*files)[1], "gap")) == has_gap


def test_hidden_and_empty_files_are_counted():
    Path("caps").mkdir()
    for number, name in enumerate(["a", "_b", ".c", ".state.lock"]):
        Path("caps", name).write_bytes(as_capture(seconds(number, 1)))
    Path("caps/d").touch()
    prepared("caps")
    assert reported("prepared.parquet")["totals"]["notes"] == [
        "2 passed over for a name that begins with . or _: caps/.c, caps/_b",
        "1 passed over as empty: caps/d",
    ]
