"""Pipes that stay open: alerts and votes must come out before they close."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import iot_site
import pandas as pd
import pyarrow as pa
from packets import pcap
from pandas.testing import assert_frame_equal
from support.cli import idsctl, shell
from support.paths import COMMAND, ROOT

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def trickle(capture, pipe):
    """Flows leave in the batches in which they ended, so a single burst would wait for silence."""
    pipe.write(capture[: len(capture) // 2])
    time.sleep(1.2)
    pipe.write(capture[len(capture) // 2 :])
    pipe.flush()


def test_the_example_prints_alerts_while_the_capture_goes_on(site, tmp_path):
    tcpdump = tmp_path / "tcpdump"
    tcpdump.write_text("#!/bin/sh\nexec cat\n")
    tcpdump.chmod(0o755)
    path = {"PATH": f"{tmp_path}:{Path(COMMAND).parent}:{os.environ['PATH']}"}
    line = ["timeout", "100", "bash", ROOT / "examples/live.sh", "eth0", site / "model.joblib"]
    with subprocess.Popen(line, env=os.environ | path, **PIPES) as chain:
        trickle(pcap(iot_site.build(2).packets[:20_000]), chain.stdin)
        assert json.loads(chain.stdout.readline())["alert"]["category"] == "beaconing"
        chain.communicate()
    assert chain.returncode == 0


def test_live_sensors_vote_before_they_close_and_as_their_files_would(site):
    packets = iot_site.build(2).packets[:16_000]
    views = {"all": pcap(packets), "some": pcap(each for each in packets if not each.vlans)}
    with ExitStack() as running:

        def start(*line, **streams):
            line = ["timeout", "100", COMMAND, *map(str, line), "-q", "-o", "-"]
            return running.enter_context(subprocess.Popen(line, **streams))

        detect = ["detect", "-m", site / "model.joblib", "--controller"]
        sensors = [start(*detect, name, "-", **PIPES) for name in views]
        ends = [each.stdout.fileno() for each in sensors]
        vote = start(
            "vote", *(f"/dev/fd/{it}" for it in ends), stdout=subprocess.PIPE, pass_fds=ends
        )
        feeders = running.enter_context(ThreadPoolExecutor())
        fed = feeders.map(trickle, views.values(), [each.stdin for each in sensors])
        for name, view in views.items():
            Path(name).write_bytes(view)
            idsctl(*detect, name, name)

        stream, early = pa.ipc.open_stream(vote.stdout), []
        while {1, 2} - {votes for batch in early for votes in batch["votes"].to_pylist()}:
            early.append(next(stream))
        for sensor, _ in zip(sensors, fed, strict=True):
            sensor.stdin.close()
        live = pa.Table.from_batches([*early, *stream])

    idsctl("vote", "all.detections.parquet", "some.detections.parquet")
    by_files = pd.read_parquet("all.verdicts.parquet")
    columns = ["flow_id", "votes", "score", "attack"]
    assert_frame_equal(
        *(
            it[columns].sort_values("flow_id", ignore_index=True)
            for it in (live.to_pandas(), by_files)
        )
    )


def test_a_failure_upstream_is_no_clean_end(site):
    detect = f"idsctl detect - -m {site}/model.joblib -q"
    assert "empty" in shell(f"set +o pipefail; false | {detect}", status=1).stderr
    cut = shell(f"head -c 99999 {site}/tuesday.pcap | {detect}", status=4)
    assert "the command before this failed" in cut.stderr

    broken = f"{detect} -o - <{site}/tuesday.pcap | head -c 200000"
    failed = shell(f"set +o pipefail; {broken} | idsctl report - --format eve -o alerts", status=1)
    assert "cut short" in failed.stderr
    assert not Path("alerts").exists()
