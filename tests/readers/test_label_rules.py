"""Labelling flows by rules."""

from pathlib import Path

import pytest
from packets import UDP, Packet, pcap
from support.cli import idsctl, prepared
from support.toy_data import toy_table

NOON = 1_772_452_800  # 2026-03-02T12:00:00Z
HEADER = "start,end,attacker,victim,port,protocol,class\n"


@pytest.fixture(autouse=True)
def _capture(_in_empty_directory):
    packets = [
        Packet(NOON, ("10.0.0.1", 40000), ("10.0.1.0", 22), flags="S"),
        Packet(NOON + 10, ("10.0.1.255", 40000), ("10.0.0.1", 443), flags="S"),
        Packet(NOON + 20, ("10.0.0.1", 40000), ("10.0.2.0", 53), UDP),
        Packet(NOON + 30, ("2001:db8::1", 40000), ("fd00::1", 22), flags="S"),
    ]
    Path("capture").write_bytes(pcap(packets))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (",,10.0.0.1,10.0.1.0/24,,,x", "xx--"),
        (",,2001:db8::/32,*,,,x", "---x"),
        (",,0.0.0.0/0,,,,x", "xxx-"),
        (",,,,22,TCP,x", "x--x"),
        (",,,,,17,x", "--x-"),
        ("2026-03-02T13:00:10+01:00,2026-03-02 12:00:20Z,,,,,x", "-xx-"),
        (",,,,22,,x\n,,10.0.0.1,,,,y", "xyyx"),
        (",,,,53,,Normal\n,,10.0.0.1,,,,y", "yy--"),
    ],
)
def test_the_first_rule_that_matches_in_either_direction_names_the_class(rules, expected):
    Path("rules.csv").write_text(HEADER + rules)
    flows, _ = prepared("capture", "--labels", "rules.csv")
    assert "".join(flows.sort_values("start").label.replace("benign", "-")) == expected


def test_rules_know_the_benign_names_and_their_notes_may_hold_anything():
    Path("rules.csv").write_text("port,class,notes\n53,fine,a;b;c;d;e;f;g\n22,ssh,\n22,ssh,again\n")
    _, summary = prepared("capture", "--labels", "rules.csv", "--benign", "fine")
    assert summary["classes"] == {"benign": 2, "ssh": 2}


def test_rules_read_alike_from_a_spreadsheet():
    Path("rules.csv").write_text("\ufeffMarch\r\nClass; Port;Notes\r\n\r\nssh; 22.0;a, b\r\n;;\r\n")
    assert prepared("capture", "--labels", "rules.csv")[1]["classes"] == {"benign": 2, "ssh": 2}


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        (HEADER + ",,,,22,,x\n,,10.9.9.9,,,,y", "line 3: the rule matches no flow"),
        (
            HEADER + "2026-03-02T12:00:00,,,,,,x",
            "line 2: start is '2026-03-02T12:00:00', not a time with a zone",
        ),
        (HEADER + ",,10.0.0.300,,,,x", "attacker is '10.0.0.300'"),
        (HEADER + ",,10.0.0.1,,,,x\n,,10.0.0.1,,22,,y", "line 3: the rule matches no flow"),
        (HEADER + ",,,,22,,", "no class"),
        (HEADER + "22,x", "2 fields"),
        (HEADER, "no rules"),
        ("atacker,class\n10.0.0.1,x", "atacker"),
    ],
)
def test_a_doubtful_rule_is_an_error(rules, cause):
    Path("rules.csv").write_text(rules)
    assert cause in idsctl("prepare", "capture", "--labels", "rules.csv", status=1).stderr
    assert not Path("capture.flows.parquet").exists()


def test_rules_need_the_columns_they_test():
    toy_table().to_csv("table.csv", index=False)
    Path("rules.csv").write_text("attacker,class\n10.0.0.1,x")
    assert "no src_ip" in idsctl("prepare", "table.csv", "--labels", "rules.csv", status=1).stderr
