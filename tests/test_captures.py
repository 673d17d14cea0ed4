"""Metering captures."""

import csv
import gzip
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference_meter
from conftest import idsctl, prepared, shell
from packets import ICMP, ICMPV6, TCP, UDP, Packet, pcap, pcapng
from pandas.testing import assert_frame_equal

from idsctl.artifacts.files import InputFile
from idsctl.artifacts.totals import Totals
from idsctl.errors import InputError
from idsctl.inputs.capture import meter
from idsctl.inputs.capture.packets import PacketReader
from idsctl.inputs.capture.source import CaptureSource

NOON = 1_772_452_800
CLIENT, SERVER = ("10.0.0.1", 40000), ("10.0.0.2", 443)


def talk(script, protocol=TCP, client=CLIENT, server=SERVER):
    """Packets from words such as `0>S` and `1.5<PA`: the second, the direction, the flags."""
    for word in script.split():
        time, _, flags = word.replace("<", ">").partition(">")
        src, dst = (client, server) if ">" in word else (server, client)
        yield Packet(NOON + float(time), src, dst, protocol, flags=flags)


def metered(capture, *options, status=0):
    Path("capture").write_bytes(capture)
    return prepared("capture", *options, status=status)


def random_traffic(seed, count=1500):
    """Few endpoints and wild flags, so that every way of ending a flow comes up often."""
    draw, time = random.Random(seed), NOON
    pauses = draw.choice([[0, 0, 0, 1, 3], [0] * 30 + [4, 50, 290]])
    for _ in range(count):
        time += draw.choice(pauses) + draw.randrange(1, 99_999) / 1e6
        hosts = draw.choice([("10.0.0.1", "10.0.0.2"), ("fd00::1", "2001:db8::2")])
        ends = [(hosts[0], draw.choice([40000, 40001])), (hosts[1], draw.choice([80, 8080]))]
        protocol = draw.choice([TCP, TCP, UDP])
        flags = (
            draw.choice(["S", "S", "SA", "FA", "R", *["A", "PA"] * 6]) if protocol == TCP else ""
        )
        yield Packet(
            time,
            *draw.sample(ends, 2),
            protocol,
            payload=draw.choice([0, 0, 1, draw.randrange(1400)]),
            flags=flags,
            sequence=draw.randrange(2),
            vlans=draw.choice([(), (7,), (7, 8)]),
        )


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("0>S 0.1<SA 0.2>A 1>FA 1.1<FA 1.2>A", [(4, 2, "fin")]),
        ("0>S 0.1<RA", [(1, 1, "reset")]),
        ("0>S 1>S 3>S 7>S", [(3, 0, "unanswered"), (1, 0, "end of capture")]),
        ("0<SA 0.1>S 0.2>A", [(2, 1, "end of capture")]),
        ("0<PA 0.1>A", [(1, 1, "end of capture")]),
        ("0>S 0.1<RA 0.2>S 0.3<SA", [(1, 1, "reset"), (1, 1, "end of capture")]),
        ("0>A 1>S", [(1, 0, "reused"), (1, 0, "end of capture")]),
        ("0>A 299<A 600<A", [(1, 1, "idle"), (0, 1, "end of capture")]),
        (" ".join(f"{250 * n}>A" for n in range(9)), [(8, 0, "active"), (1, 0, "end of capture")]),
    ],
)
def test_where_tcp_flows_are_cut_and_who_began_them(script, expected):
    flows, _ = metered(pcap(talk(script)))
    assert (
        list(zip(flows.fwd_packets, flows.bwd_packets, flows.end_reason, strict=True)) == expected
    )
    assert {*zip(flows.src_ip, flows.src_port, strict=True)} == {CLIENT}


@pytest.mark.parametrize(
    ("protocol", "asker", "answerer"),
    [(ICMP, ("10.0.0.1", 8), ("10.0.0.2", 0)), (ICMPV6, ("fd00::1", 128), ("fd00::2", 129))],
)
def test_an_echo_and_its_reply_are_one_flow(protocol, asker, answerer):
    request = Packet(NOON + 1, asker, (answerer[0], 0), protocol, 56)
    reply = Packet(NOON, answerer, (asker[0], 0), protocol, 56)
    (flow,) = metered(pcap([reply, request]))[0].itertuples()
    assert (flow.src_ip, flow.fwd_packets, flow.bwd_payload_bytes) == (asker[0], 1, 56)


@pytest.mark.parametrize("seed", range(6))
def test_flows_equal_those_of_a_plain_reference(seed):
    packets = list(random_traffic(seed))
    expected = pd.DataFrame(reference_meter.meter(packets))
    flows, _ = metered(pcap(packets))
    flows = flows.sort_values("start", ignore_index=True)
    flows["start"] = [time.timestamp() for time in flows.start]
    assert_frame_equal(flows[expected.columns], expected, check_dtype=False, rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize("offset", [-NOON, -3600, 1000, 10**8])
@pytest.mark.parametrize("strays", [[50], range(100)])
def test_another_hosts_wild_clock_splits_no_flow(offset, strays):
    packets = []
    for second in range(100):
        packets.append(Packet(NOON + second, CLIENT, SERVER, UDP))
        if second in strays:
            packets.append(Packet(NOON + second + offset, ("10.9.9.9", 9), SERVER, UDP))
    assert sorted(metered(pcap(packets))[0].fwd_packets) == [len(strays), 100]


def test_a_wild_time_that_meets_a_full_batch_splits_no_flow(monkeypatch):
    monkeypatch.setattr(meter, "BATCH_FLOWS", 1)
    steady = [Packet(NOON + second, CLIENT, SERVER, UDP) for second in (0, 1)]
    stray = Packet(NOON + 1000, ("10.9.9.9", 9), SERVER, UDP)
    flows, _ = metered(pcap([steady[0], *talk("0>A 0>S"), stray, steady[1]]))
    assert flows.query("protocol == 17 and src_ip == '10.0.0.1'").fwd_packets.tolist() == [2]


def test_containers_threads_and_pipes_all_give_the_same_flows():
    packets = list(random_traffic(0, 4000))
    expected, _ = metered(pcap(packets))
    shell("cat capture | idsctl prepare -")
    assert_frame_equal(pd.read_parquet("stdin.flows.parquet"), expected)
    for capture in [
        pcap(packets, ">"),
        pcap(packets, snap=90),
        pcapng(packets),
        pcapng(packets[:999], ">") + pcapng(packets[999:]),
        gzip.compress(pcap(packets)),
    ]:
        assert_frame_equal(metered(capture, "-j", 2)[0], expected)


@pytest.mark.parametrize("container", [pcap, pcapng])
def test_any_chunking_gives_the_same_flows(container, monkeypatch):
    Path("capture").write_bytes(container(random_traffic(1, 400)))

    def flows(chunk_bytes, packets_at_once):
        packets = np.concatenate([*PacketReader(InputFile("capture"), Totals(), chunk_bytes)])
        table = meter.Meter()
        parts = np.split(packets, range(packets_at_once, len(packets), packets_at_once))
        ended = np.concatenate(
            [*(each for part in parts for each in table.feed(part)), *table.finish()]
        )
        return ended[["start", "last", "end_reason", "gap"]].tolist()

    expected = flows(1 << 20, 400)
    monkeypatch.setattr(meter, "BATCH_FLOWS", 3)
    assert flows(7, 1) == flows(1001, 13) == expected


def test_a_full_table_ends_the_flood_early_and_loses_no_packet():
    flood = [
        Packet(NOON + n / 1e4, (f"10.1.{n // 250}.{n % 250}", 5), SERVER, flags="S")
        for n in range(5000)
    ]
    Path("capture").write_bytes(pcap([*talk("0>S 0<SA"), *flood, *talk("1>A")]))
    table = meter.Meter(capacity=100)
    (packets,) = PacketReader(InputFile("capture"), Totals())
    flows = np.concatenate([*table.feed(packets), *table.finish()])
    assert len(flows) == 5001
    assert flows["fwd"]["packets"].sum() + flows["bwd"]["packets"].sum() == 5003
    assert (flows["end_reason"] == meter.End.TABLE_FULL).sum() == 4901


@pytest.mark.parametrize("container", [pcap, pcapng])
def test_truncated_and_bit_flipped_captures_are_accounted_for(container):
    whole, draw = container(random_traffic(2, 40)), random.Random(0)
    read = 0
    for _ in range(200):
        spoiled = bytearray(whole[: draw.randrange(5, 2 * len(whole))])
        for _ in range(draw.randrange(30)):
            spoiled[draw.randrange(4, len(spoiled))] ^= 1 << draw.randrange(8)
        Path("capture").write_bytes(spoiled)
        totals = Totals()
        try:
            batches = list(CaptureSource(InputFile("capture"), 1).batches(totals))
        except InputError:
            continue
        counts = [
            each[side].to_numpy() for each in batches for side in ("fwd_packets", "bwd_packets")
        ]
        assert sum(map(sum, counts)) + sum(totals.skipped.values()) == totals.packets
        read += totals.packets
    assert read > 1000


def test_a_cut_in_the_last_packet_is_a_note_but_damage_further_in_is_exit_4():
    packets = list(talk("0>S 1<SA 2>A 3>PA"))
    _, summary = metered(pcap(packets)[:-9])
    assert (summary["packets"], summary["damage"]) == (3, [])
    assert "cut off" in summary["notes"][0]

    flows, summary = metered(pcap(packets[:2]) + b"\xff" * 500, status=4)
    assert (flows.fwd_packets[0], flows.bwd_packets[0]) == (1, 1)
    assert "after packet 2" in summary["damage"][0]


def test_nothing_seen_does_not_look_like_nothing_found(site):
    Path("still.pcap").write_bytes(pcap([]))
    idsctl("detect", "still.pcap", "-m", site / "model.joblib")
    idsctl("vote", "still.detections.parquet")
    assert "no traffic was seen" in idsctl("report", "still.verdicts.parquet").stdout


def test_real_captures_are_counted_as_tshark_counts_them(data):
    with (data / "captures/captures.tsv").open() as listing:
        captures = list(csv.DictReader(listing, delimiter="\t"))
    for capture in captures:
        totals = Totals()
        source = CaptureSource(InputFile(data / "captures" / capture["file"]), 1)
        batches = [batch.to_pandas() for batch in source.batches(totals)]
        in_flows = sum(batch.fwd_packets.sum() + batch.bwd_packets.sum() for batch in batches)
        assert totals.packets == int(capture["packets"]), capture["file"]
        assert totals.packets == in_flows + sum(totals.skipped.values())
        assert all(np.isfinite(batch.select_dtypes("number")).all(axis=None) for batch in batches)
        if not totals.damage:
            fragments = totals.skipped.get("IP fragment after the first", 0)
            assert in_flows + fragments == int(capture["ip_packets"]), capture["file"]


@pytest.mark.parametrize(
    ("file", "cause"), [("arp_only.pcap", "not IP (6)"), ("link_802154_zigbee.pcap", "802.15.4")]
)
def test_a_capture_without_flows_fails_and_says_why(data, file, cause):
    assert cause in idsctl("prepare", data / "captures/formats" / file, status=1).stderr
    assert not any(Path().iterdir())


def test_flows_agree_with_zeek(data):
    flows, _ = prepared(data / "captures/formats/web_wikipedia_zeek_pair.pcap")
    zeek = pd.read_csv(
        data / "logs/zeek_conn_wikipedia_2019.log", sep="\t", comment="#", header=None
    )

    def both_ends(rows):
        """Zeek leaves the sender of a lone SYN-ACK as the source, so ignore which end is which."""
        return sorted(sorted([(*row[:4],), (*row[4:],)]) for row in rows.to_numpy().tolist())

    ours = "src_ip src_port fwd_packets fwd_bytes dst_ip dst_port bwd_packets bwd_bytes".split()
    assert both_ends(flows[ours]) == both_ends(zeek[[2, 3, 16, 17, 4, 5, 18, 19]])
