"""From alerts to incidents: grouping, ranking, allowing, and the filters that find the packets."""

import random
import subprocess
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from support.cli import idsctl, reported
from support.requirements import program
from support.votes import ATTACKER, VICTIM, cast, reversed_row

from idsctl.files import parquet
from idsctl.flows.origin import Profile


def summary_of(rows, *options, **how):
    return idsctl("report", cast("a", rows, **how), "--json", *options).json["artifacts"][0]


def shapes(rows, *options):
    """Each incident's attackers, victims and flows."""
    found = summary_of(rows, *options)["incidents"]
    return [(it["attackers"]["count"], it["victims"]["count"], it["flows"]) for it in found]


def test_the_sites_four_attacks_are_four_incidents_on_one_screen(site):
    rules = pd.read_csv(site / "tuesday.csv").set_index("class")
    found = {
        it["predicted"]: it for it in reported(site / "tuesday.detections.parquet")["incidents"]
    }
    assert [*found] == ["flood", "scan", "password guessing", "beaconing"]
    assert found["flood"]["attackers"]["count"] == 99
    assert found["scan"]["victims"]["count"] == 11
    for name in ("scan", "password guessing", "beaconing"):
        assert found[name]["attackers"]["busiest"] == [rules.attacker[name]]
    assert all(it["reasons"] and it["confidence"] > 0.5 for it in found.values())

    idsctl("detect", site / "tuesday.pcap", "-m", site / "model.joblib")
    lines = idsctl("report", "tuesday.detections.parquet").stdout.splitlines()
    assert "4 incidents" in lines[0]
    assert "packets; skipped none" in lines[1]
    assert len(lines) <= 24


def test_each_filter_finds_its_incidents_packets_in_wireshark(site):
    for incident in reported(site / "tuesday.detections.parquet")["incidents"]:
        line = [program("tshark"), "-n", "-r", site / "tuesday.pcap", "-Y", incident["filter"]]
        packets = subprocess.run(line, capture_output=True, check=True).stdout.count(b"\n")
        bystanders = 60 * (incident["predicted"] == "flood")  # Its sources are too many to list.
        assert 0 <= packets - incident["packets"] <= bystanders


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"dst_port": port} for port in range(65_536)], [(1, 1, 65_536)]),
        ([{"dst_ip": f"10.0.1.{n}", "start": n} for n in range(250)], [(1, 250, 250)]),
        ([{"src_ip": f"2001:db8::{n}"} for n in range(500)], [(500, 1, 500)]),
        ([{"start": 800 * n} for n in range(9)], [(1, 1, 9)]),
        ([{"start": start} for start in (0, 5, 2000)], [(1, 1, 2), (1, 1, 1)]),
        ([{"duration": 5000}, {"start": 2000}, {"start": 5500}], [(1, 1, 3)]),
        ([{}, {}, {"predicted": "other"}], [(1, 1, 2), (1, 1, 1)]),
        ([{}, {}, {"dst_ip": "10.9.9.9"}], [(1, 1, 2), (1, 1, 1)]),
        (
            [{"src_ip": f"10.1.0.{n % 6}", "dst_ip": f"10.2.0.{n // 6}"} for n in range(240)],
            [(1, 40, 40)] * 6,
        ),
        ([{"src_ip": None, "dst_ip": None, "start": None}] * 3, [(0, 0, 3)]),
    ],
    ids="ports sweep crowd steady pause long classes victims bots bare".split(),
)
def test_alerts_fold_into_incidents(rows, expected):
    assert shapes(rows) == expected


def test_an_incident_has_its_times_volume_votes_and_reasons_of_its_top_score():
    rows = [{"score": 0.6, "reasons": "weak"}, {"start": 60, "score": 1.0, "reasons": "strong"}]
    (incident,) = summary_of([*rows, {"score": 0}])["incidents"]
    assert (incident["first"], incident["last"]) == ("2026-03-02T12:00:00Z", "2026-03-02T12:01:01Z")
    expected = {"flows": 2, "packets": 34, "bytes": 8000, "confidence": 0.8, "reasons": "strong"}
    assert incident.items() >= (expected | {"attack_votes": 2, "votes": 2}).items()
    assert incident["services"]["busiest"] == [{"protocol": 6, "port": 22}]


def test_large_sure_and_named_incidents_come_first():
    kinds = {"anomaly": (20, 0.99), "doubtful": (20, 0.55), "small": (2, 0.99), "large": (20, 0.99)}
    rows = [{"predicted": name, "score": it} for name, (n, it) in kinds.items() for _ in range(n)]
    order = [each["predicted"] for each in summary_of(rows)["incidents"]]
    assert order == ["large", "small", "doubtful", "anomaly"]


def test_the_attacker_is_the_client_even_where_a_sensor_has_them_reversed():
    summary = summary_of([reversed_row({})], profile=Profile.CIC_LEGACY)
    assert summary["incidents"][0]["attackers"]["busiest"] == [ATTACKER]


@pytest.mark.parametrize("seed", range(4))
def test_every_alert_is_in_one_incident_however_the_flows_are_batched(seed, monkeypatch):
    draw = random.Random(seed)
    rows = [
        {
            "src_ip": f"10.0.0.{int(draw.paretovariate(0.7)) % 256}",
            "dst_ip": f"10.0.1.{int(draw.paretovariate(0.7)) % 256}",
            "dst_port": draw.choice([22, 80, draw.randrange(1024)]),
            "start": draw.randrange(10 ** draw.randint(3, 5)),
            "predicted": draw.choice("ab"),
            "score": draw.choice([0, 0.75, 1]),
            "reasons": str(number),
        }
        for number in range(600)
    ]
    whole = summary_of(rows)
    alerts = Counter(row["predicted"] for row in rows if row["score"])
    for name, count in alerts.items():
        assert sum(it["flows"] for it in whole["incidents"] if it["predicted"] == name) == count
        assert sum(whole["timeline"]["attacks"][name]) == count
    assert sum(whole["timeline"]["flows"]) == len(rows)
    monkeypatch.setattr(parquet, "BATCH_ROWS", 97)
    assert summary_of(rows) == whole


def test_many_incidents_still_fit_a_screen_and_all_are_counted():
    rows = [{"start": 2000 * n, "reasons": "why"} for n in range(300)]
    text = idsctl("report", cast("a", rows)).stdout
    assert len(text.splitlines()) <= 24
    assert "300 incidents" in text
    assert "295 more" in text
    assert "\n40. guessing" in idsctl("report", "a.parquet", "--top", 40).stdout


def test_a_wild_time_does_not_squash_the_timeline():
    rows = [{"start": n / 10, "score": 0} for n in range(2000)] + [{"start": -1e9, "score": 0}]
    assert summary_of(rows)["timeline"]["step"] == 1


ALERTS = [
    {"predicted": "ssh"},
    {"predicted": "ntp", "src_ip": "10.0.5.1", "protocol": 17, "dst_port": 123},
    {"predicted": "back", "src_ip": VICTIM, "dst_ip": ATTACKER, "src_port": 22, "dst_port": 6005},
    {
        "predicted": "ping",
        "src_ip": "fd00::1",
        "dst_ip": "fd00::2",
        "protocol": 58,
        "src_port": 128,
    },
]


@pytest.mark.parametrize(
    ("allowed", "gone"),
    [
        (ATTACKER, "ssh"),
        ("10.0.0.0/16", "ntp back"),
        ("::/0", "ping"),
        (f"to:{VICTIM}", "ssh ntp"),
        ("22", "ssh"),
        ("128", ""),
        ("6000-6010, udp/123,", "back ntp"),
        ("123/tcp", ""),
        ("icmpv6", "ping"),
        (f"10.0.0.0/16+to:{VICTIM}", "ntp"),
        (f"{ATTACKER}+443", ""),
    ],
)
def test_allowing_leaves_out_just_what_it_names(allowed, gone):
    summary = summary_of(ALERTS, "--allow", allowed)
    kept = {row["predicted"] for row in ALERTS} - {*gone.split()}
    assert {it["predicted"] for it in summary["incidents"]} == {*summary["predicted"]} == kept
    assert (summary["flows"], summary["allowed"]) == (4, len(gone.split()))


def test_allowing_holds_for_every_format_and_the_exit_code():
    cast("a", [{"src_port": port} for port in range(40_000, 40_009)])
    for format in ("text", "html", "csv", "eve", "nft"):
        line = ["report", "a.parquet", "--format", format, "--fail-on-attack"]
        assert ATTACKER in idsctl(*line, status=3).stdout
        assert ATTACKER not in idsctl(*line, "--allow", ATTACKER).stdout
    assert "9 allowed" in idsctl("report", "a.parquet", "--allow", 22).stdout


@pytest.mark.parametrize("text", ["+", "host", "70000", "9-1", "10.0.0.5:22", "22+23", "web/80"])
def test_an_allow_rule_that_cannot_be_read_is_refused(text):
    assert "--allow" in idsctl("report", cast("a", [{}]), "--allow", text, status=2).stderr


def test_verdicts_that_overlap_count_each_flow_once():
    for name, flows in {"early": range(5), "all": range(9), "late": range(7, 12)}.items():
        idsctl("vote", cast("a", [{"flow_id": number + 1} for number in flows]), "-o", name)
    (summary,) = idsctl("report", "early", "all", "late", "all", "--json").json["artifacts"]
    assert summary["attacks"] == 12


def test_a_directory_is_one_report_and_a_broken_file_costs_it_nothing_else():
    Path("found").mkdir()
    for hour in range(3):
        cast("a", [{"start": 600 * hour}], f"found/{hour}.parquet")
    Path("found/notes.txt").write_text("not an artifact")
    (summary,) = idsctl("report", "found", "--json").json["artifacts"]
    assert [it["flows"] for it in summary["incidents"]] == [3]

    Path("found/1.parquet").write_bytes(Path("found/1.parquet").read_bytes()[:-9])
    result = idsctl("report", "found", "-q", status=4)
    assert "1.parquet: damaged" in result.stderr
    assert "2 of 2 flows flagged" in result.stdout
