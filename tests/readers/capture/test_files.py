"""Capture files: containers, damage, rotation and pipes."""

import gzip
import os
import random
import re
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from packets import UDP, Packet, Raw, pcap, pcapng
from pandas.testing import assert_frame_equal
from support import encapsulation
from support.cli import idsctl, prepared, shell, warned
from support.paths import COMMAND
from support.traffic import CLIENT, NOON, SERVER, metered, random_traffic, talk

from idsctl.diagnostics.stats import RunStats
from idsctl.files.input import InputFile
from idsctl.readers.capture.fragments import FragmentReassembler
from idsctl.readers.capture.meter import meter
from idsctl.readers.capture.packets import PacketReader
from idsctl.readers.capture.pipeline import arrivals
from idsctl.readers.capture.source import CaptureSource
from idsctl.readers.options import ReadOptions


@pytest.mark.slow
def test_containers_threads_and_pipes_all_give_the_same_flows():
    packets = list(random_traffic(0, 4000))
    expected, _ = metered(pcap(packets))
    secrets = struct.pack("<II3000000xI", 10, 3_000_012, 3_000_012)
    for line in ("cat capture | idsctl prepare - -j 2", "gzip < capture | idsctl prepare - -j 2"):
        shell(line)
        assert_frame_equal(pd.read_parquet("stdin.flows.parquet"), expected)
    for capture in [
        pcap(packets, ">"),
        pcap(packets, snap=90),
        pcap(packets[:999], ">") + pcap(packets[999:]),
        pcapng(packets),
        struct.pack("<II4x", 0x184D2A50, 4) + pa.compress(pcap(packets), "zstd", asbytes=True),
        pcapng(packets[:999], ">") + pcapng(packets[999:]),
        pcapng(packets[:999]) + secrets + pcapng(packets[999:]),
        *(pa.compress(pcap(packets), codec, asbytes=True) for codec in ("gzip", "zstd", "lz4")),
    ]:
        assert_frame_equal(metered(capture, "-j", 2)[0], expected)


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("container", [pcap, pcapng])
def test_any_chunking_gives_the_same_flows(container, legacy, monkeypatch):
    Path("capture").write_bytes(container(encapsulation.assortment(random_traffic(1, 400), seed=1)))

    def flows(chunk_bytes, packets_at_once):
        packets = np.concatenate([*PacketReader(InputFile("capture"), RunStats(), chunk_bytes)])
        table, fragments = meter.FlowMeter(legacy, early_packets=1), FragmentReassembler()
        parts = np.split(packets, range(packets_at_once, len(packets), packets_at_once))
        ended = [each for part in parts for each in table.feed(fragments.reassemble(part))]
        flows, early = map(np.concatenate, zip(*ended, *table.finish(), strict=True))
        return flows[["start", "last", "end_reason", "gap", "idle"]].tolist(), early.tolist()

    expected = flows(1 << 20, 10_000)
    monkeypatch.setattr(meter, "BATCH_FLOWS", 3)
    assert flows(7, 1) == flows(1001, 13) == expected


def spoil(whole, draw):
    spoiled = bytearray(whole[: draw.randrange(5, 2 * len(whole))])
    for _ in range(draw.randrange(30)):
        spoiled[draw.randrange(4, len(spoiled))] ^= 1 << draw.randrange(8)
    return spoiled


def packets_accounted_for(capture):
    Path("capture").write_bytes(capture)
    totals = RunStats()
    batches = CaptureSource([InputFile("capture")], ReadOptions()).batches(totals)
    counts = [each[side].to_numpy() for each in batches for side in ("fwd_packets", "bwd_packets")]
    assert sum(map(sum, counts)) + sum(totals.skipped.values()) == totals.packets
    return totals.packets


@pytest.mark.parametrize("container", [pcap, pcapng])
def test_truncated_and_bit_flipped_captures_are_accounted_for(container):
    whole, draw = (
        container(encapsulation.assortment(random_traffic(2, 40), seed=2)),
        random.Random(0),
    )
    assert sum(packets_accounted_for(spoil(whole, draw)) for _ in range(200)) > 1000


@pytest.mark.parametrize("name", encapsulation.WRAPPERS)
def test_truncated_and_bit_flipped_frames_are_accounted_for(name):
    (link, wrap), draw = encapsulation.WRAPPERS[name], random.Random(0)
    whole = wrap(Packet(NOON, CLIENT, SERVER).ip())
    frames = [Raw(NOON, spoil(whole, draw)) for _ in range(500)]
    assert packets_accounted_for(pcap(frames, link=link)) == 500


@pytest.mark.parametrize("container", [pcap, pcapng])
def test_a_cut_in_the_last_packet_is_a_note_but_damage_further_in_is_exit_4(container):
    packets = list(talk("0>S 1<SA 2>A 3>PA"))
    for cut in (9, 70):
        _, summary = metered(container(packets)[:-cut])
        assert (summary["packets"], summary["damage"]) == (3, [])
        assert "cut off" in summary["notes"][0]

    flows, summary = metered(container(packets[:2]) + b"\xff" * 500, status=4)
    assert (flows.fwd_packets[0], flows.bwd_packets[0]) == (1, 1)
    assert "after packet 2" in summary["damage"][0]


@pytest.mark.parametrize(("container", "lengths"), [(pcap, [8, 12]), (pcapng, [4])])
def test_a_length_that_swallows_the_rest_is_damage_and_no_mere_cut(container, lengths):
    packets = list(random_traffic(0, 50))
    capture = bytearray(container(packets))
    for at in lengths:
        struct.pack_into("<I", capture, len(container(packets[:10])) + at, 200_000)
    assert "after packet 10" in metered(capture, status=4)[1]["damage"][0]


def test_a_compressed_capture_that_breaks_off_keeps_every_packet_before():
    packets = list(random_traffic(0, 50))
    capture = gzip.compress(pcap(packets), compresslevel=0)
    assert metered(capture[:-20], status=4)[1]["packets"] == 49


def test_nothing_seen_does_not_look_like_nothing_found(site):
    Path("still.pcap").write_bytes(pcap([]))
    idsctl("detect", "still.pcap", "-m", site / "model.joblib")
    idsctl("vote", "still.detections.parquet")
    assert "no traffic was seen" in idsctl("report", "still.verdicts.parquet").stdout


def write_files(parts):
    for name, packets in parts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(pcap(packets))


@pytest.mark.parametrize("jobs", [1, 2])
def test_rotated_files_give_the_flows_of_the_whole_whatever_their_names(jobs):
    packets = encapsulation.assortment(random_traffic(3), seed=3)
    expected, _ = metered(pcap(packets))
    names = ["ring/cap9", "ring/cap10", "ring/later/b", "ring/a", "ring/cap1", "ring/z"]
    size = -(-len(packets) // len(names))
    write_files({name: packets[n * size : (n + 1) * size] for n, name in enumerate(names)})
    write_files({"ring/just-begun": []})
    Path("ring/a").write_bytes(gzip.compress(Path("ring/a").read_bytes()))
    assert_frame_equal(prepared("ring", "-j", jobs)[0], expected)
    assert_frame_equal(prepared(*sorted(names), "-j", jobs)[0], expected)


@pytest.mark.parametrize("name", ["site/{sensor}/{n}", "site/12{n:02}-{sensor}.pcap"])
def test_sensors_that_overlap_in_time_are_metered_apart(name):
    for number, (sensor, files) in enumerate([("east", 2), ("west", 4), ("north", 4)]):
        lags = random.Random(number).choices([0, 0.3, 0.6], k=40)
        seen = [Packet(NOON + n + lag, CLIENT, SERVER, UDP, number) for n, lag in enumerate(lags)]
        write_files({name.format(sensor=sensor, n=n): seen[10 * n :][:10] for n in range(files)})
    flows, summary = prepared("site")
    found = zip(flows.fwd_payload_mean, flows.fwd_packets, strict=True)
    assert sorted(found) == [(0, 20), (1, 40), (2, 40)]
    assert "kept apart" in warned(summary, "overlap")


@pytest.mark.parametrize("offset", [-NOON, -500, 500])
@pytest.mark.parametrize("place", [99, 100])
def test_a_stray_time_at_a_files_edge_splits_no_flow(place, offset):
    packets = [Packet(NOON + n, CLIENT, SERVER, UDP) for n in range(300)]
    packets[place] = Packet(NOON + place + offset, ("10.9.9.9", 9), SERVER, UDP)
    write_files({f"ring/{n}": packets[100 * n :][:100] for n in range(3)})
    assert sorted(prepared("ring")[0].fwd_packets) == [1, 299]


@pytest.mark.parametrize("cut", [9, 11])
def test_a_flow_beside_a_long_silence_carries_on_into_the_next_file(cut):
    packets = [Packet(NOON + n + 86_400 * (n >= 10), CLIENT, SERVER, UDP) for n in range(20)]
    write_files({"ring/1": packets[:cut], "ring/2": packets[cut:]})
    assert prepared("ring")[0].fwd_packets.tolist() == [10, 10]


def test_a_damaged_or_stray_file_costs_a_directory_nothing_else():
    write_files({"ring/1": talk("0>S 1<SA"), "ring/3": talk("4>A")})
    spoiled = {
        "2": pcap(talk("2>A")) + b"\xff" * 99,
        "4": pcap([])[:10],
        "5.zst": pa.compress(pcap(random_traffic(0)), "zstd", asbytes=True)[:300],
        "6.gz": gzip.compress(b""),
        "7": bytes(4096),
        "SHA256SUMS": b"0123abcd  1\n",
    }
    for name, content in spoiled.items():
        Path("ring", name).write_bytes(content)
    flows, summary = prepared("ring", status=4)
    assert flows.fwd_packets.tolist() == [3]
    assert {re.split("[/:]", damage)[1] for damage in summary["damage"]} == {*spoiled}


def test_a_directorys_compressed_copies_and_own_artifacts_are_not_read_again(site):
    write_files({"ring/1": talk("0>S 1<SA")})
    idsctl("prepare", "ring", "-o", "ring/flows.parquet")
    shell(f"gzip -k ring/1; cp {site}/model.joblib ring")
    flows, summary = prepared("ring")
    assert (len(flows), len(summary["notes"])) == (1, 3)


def test_a_second_that_looks_like_a_magic_number_is_no_new_header():
    packets = [Packet(0x4D3CB2A1 + n / 2, CLIENT, SERVER, UDP) for n in range(-3, 4)]
    assert metered(pcap(packets))[0].fwd_packets.tolist() == [7]


def test_a_slow_consumer_does_not_make_a_pipe_seem_quiet(monkeypatch):
    reading, writing = os.pipe()
    os.write(writing, pcap(talk("0>S")))
    pipe = arrivals(InputFile(f"/dev/fd/{reading}"), RunStats())
    assert len(next(pipe).packets) == 1
    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 3600)
    assert next(pipe).now is None
    os.close(writing)
    os.close(reading)


@pytest.mark.slow
def test_a_quiet_pipe_gives_up_its_ended_flows_and_keeps_the_others(site):
    line = f"{COMMAND} detect - -m {site}/model.joblib -qj2 -o - | {COMMAND} vote - -q -o -"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["timeout", "100", "sh", "-c", line], **pipes) as chain:
        chain.stdin.write(pcap([*talk("0>", UDP), *talk("0>S 0<RA")]))
        chain.stdin.flush()
        began, verdicts = time.monotonic(), pa.ipc.open_stream(chain.stdout)
        assert next(verdicts)["protocol"].to_pylist() == [6]
        assert time.monotonic() - began > 5

        chain.stdin.write(pcap(talk("9<", UDP))[24:])
        chain.stdin.close()
        (rest,) = verdicts.read_all().to_pylist()
    assert (rest["fwd_packets"], rest["bwd_packets"], chain.returncode) == (1, 1, 0)
