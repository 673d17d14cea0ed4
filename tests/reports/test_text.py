"""Text reports, and how a format is chosen."""

import json
import re
from pathlib import Path

import pytest
from support.cli import idsctl
from support.toy_data import toy_table


@pytest.mark.parametrize(
    ("file", "answer"),
    [
        ("flows.parquet", "600 flows"),
        ("features.parquet", "of 5 features selected"),
        ("subnets.parquet", "400 simulated nodes"),
        ("model.joblib", "a trees model for 3 controllers"),
        ("detections.parquet", "attacks in 600 flows"),
        ("verdicts.parquet", "attacks in 600 flows"),
    ],
)
def test_the_text_opens_with_the_answer(toy, file, answer):
    assert answer in idsctl("report", toy / file).stdout.splitlines()[0]


def test_the_text_sets_each_controller_beside_the_vote(toy):
    text = idsctl("report", toy / "verdicts.parquet").stdout
    assert re.search(r"\n  vote .*\n  c1 alone .*\n  c2 alone .*\n  c3 alone ", text)


def test_the_format_follows_the_name_of_the_output(toy):
    assert not idsctl("report", toy / "flows.parquet", toy / "model.joblib", "-o", "r.json").stdout
    artifacts = json.loads(Path("r.json").read_text())["artifacts"]
    assert [each["kind"] for each in artifacts] == ["flows", "model"]


def test_prepare_says_when_the_flows_began(site):
    assert "Flows began 2026-03-02 09:00:00 to " in idsctl("prepare", site / "monday.pcap").stderr


def test_text_from_an_input_cannot_drive_the_terminal():
    toy_table().replace({"label": {"flood": "\x1b[2J[bold]x"}}).to_csv("t.csv", index=False)
    for shown in (idsctl("prepare", "t.csv").stderr, idsctl("report", "t.flows.parquet").stdout):
        assert "\x1b" not in shown
        assert r"\x1b[2J[bold]x" in shown
