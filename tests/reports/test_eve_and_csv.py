"""EVE for a SIEM, and CSV for a spreadsheet."""

import csv
import io
import json
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from support.cli import idsctl
from support.requirements import program
from support.toy_data import toy_table
from support.votes import cast

from idsctl.reports.community_id import community_id

DNS = {"src_ip": "192.168.1.52", "src_port": 54585, "dst_ip": "8.8.8.8", "dst_port": 53}


def events(artifact, *options):
    return [
        *map(
            json.loads, idsctl("report", artifact, "--format", "eve", *options).stdout.splitlines()
        )
    ]


def cells(artifact):
    return [*csv.reader(io.StringIO(idsctl("report", artifact, "--format", "csv").stdout))]


def test_an_alert_has_suricatas_fields_and_the_specifications_community_id():
    (event,) = events(cast("a", [DNS | {"protocol": 17, "flow_id": 7}, {"score": 0}]))
    assert 1_000_000 <= event["alert"].pop("signature_id") < 2_000_000
    assert event == {
        "timestamp": "2026-03-02T12:00:00.000000+0000",
        "flow_id": 7,
        "event_type": "alert",
        "src_ip": "192.168.1.52",
        "src_port": 54585,
        "dest_ip": "8.8.8.8",
        "dest_port": 53,
        "proto": "UDP",
        "community_id": "1:d/FP5EW3wiY1vCndhwleRRKHowQ=",
        "alert": {
            "action": "allowed",
            "gid": 1,
            "rev": 1,
            "signature": "idsctl: guessing",
            "category": "guessing",
            "severity": 1,
            "metadata": {"score": ["0.9"], "attack_votes": ["1"], "votes": ["1"], "flow_id": ["7"]},
        },
        "flow": {
            "start": "2026-03-02T12:00:00.000000+0000",
            "pkts_toserver": 9,
            "pkts_toclient": 8,
            "bytes_toserver": 2000,
            "bytes_toclient": 2000,
        },
    }


def test_a_name_for_lines_of_json_means_eve():
    for name in ("eve.json", "alerts.jsonl"):
        idsctl("report", cast("a", [{}]), "-o", name)
        assert json.loads(Path(name).read_text())["event_type"] == "alert"
    assert "gzip" in idsctl("report", "a.parquet", "-o", "a.csv.gz", status=2).stderr


def test_severity_falls_from_a_sure_attack_to_an_anomaly():
    rows = [{"score": 0.99}, {"score": 0.6}, {"score": 0.99, "predicted": "anomaly"}]
    assert [event["alert"]["severity"] for event in events(cast("a", rows))] == [1, 2, 3]


def test_icmp_has_a_type_and_a_code_in_place_of_ports():
    rows = [
        {"protocol": 1, "src_port": kind, "dst_port": it} for kind, it in [(13, 14), (3, 1), (0, 0)]
    ]
    found = events(cast("a", rows))
    assert [(it.get("icmp_type"), it.get("icmp_code")) for it in found] == [
        (13, 0),
        (3, 1),
        (None, None),
    ]
    assert ["community_id" in it for it in found] == [True, True, False]
    assert not any("src_port" in it for it in found)


@pytest.mark.parametrize(
    "name", ["desktop_mixed_protocols", "iot_setup_huebridge", "phone_android"]
)
def test_community_ids_are_wiresharks_on_real_traffic(data, name):
    capture = data / f"captures/traffic/{name}.pcap"
    options = "-n --enable-protocol communityid -T fields -e communityid".split()
    theirs = subprocess.check_output([program("tshark"), "-r", capture, *options], text=True)
    idsctl("prepare", capture, "-o", "flows")
    flows = pd.read_parquet("flows")[["src_ip", "dst_ip", "protocol", "src_port", "dst_port"]]
    assert flows.protocol.nunique() > 2
    assert {community_id(*flow) for flow in flows.itertuples(index=False)} <= {
        *re.split("[,\n]", theirs)
    }


def test_flows_without_addresses_give_alerts_without_them(toy):
    found = events(toy / "verdicts.parquet")
    assert len(found) == pd.read_parquet(toy / "verdicts.parquet").attack.sum()
    assert {(*event,) for event in found} == {("timestamp", "flow_id", "event_type", "alert")}


def test_csv_has_a_row_for_each_incident_and_a_header_without_any(site):
    header, *rows = cells(site / "tuesday.detections.parquet")
    guessing = dict(zip(header, rows[2], strict=True))
    assert len(rows) == 4
    assert (guessing["class"], guessing["service"], guessing["flows"]) == (
        "password guessing",
        "tcp/23",
        "120",
    )
    assert cells(cast("a", [{"score": 0}])) == [header]


@pytest.mark.parametrize("name", ["flows", "features", "subnets"])
def test_csv_of_another_table_is_its_rows(toy, name):
    header, *rows = cells(toy / f"{name}.parquet")
    table = pd.read_parquet(toy / f"{name}.parquet")
    assert (header, len(rows)) == ([*table], len(table))


@pytest.mark.parametrize(
    "text",
    [
        "=1+1",
        "+1",
        "-1+1",
        "@SUM(A1)",
        "\t=1",
        " =1",
        "a;=1",
        'a","=1',
        "a\n=1",
        "\x1b[2J\x9b2J",
        ',"b":null',
    ],
)
def test_text_from_an_input_stays_text(text):
    artifact = cast("a", [{"predicted": text, "reasons": text, "src_ip": text}])
    table = toy_table(20).rename(columns={"noise": f"{text.strip()}x"}).assign(service=text)
    table.to_parquet("table")
    idsctl("prepare", "table", "-o", "flows")
    for row in [*cells(artifact), *cells("flows")[:1], [it[4] for it in cells("flows")]]:
        assert not any(re.search(r"(^|;)\s*[=+@-]|[\0-\x1f\x7f-\x9f]", cell) for cell in row)

    (event,) = events(artifact)
    assert event["alert"]["category"] == re.sub(r"[\0-\x1f\x7f-\x9f]", "\ufffd", text)
    assert not re.search(r"[\0-\t\x0b-\x1f\x7f-\x9f]", idsctl("report", artifact).stdout)
