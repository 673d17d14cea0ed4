"""Text reports, and how a format is chosen."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from support.cli import idsctl
from support.toy_data import toy_table
from support.votes import cast

from idsctl.files.sanitize import printable, sanitize
from idsctl.reports.text.formatting import Table


@pytest.mark.parametrize(
    ("file", "answer"),
    [
        ("flows.parquet", "600 flows"),
        ("features.parquet", "of 5 features selected"),
        ("subnets.parquet", "400 simulated nodes"),
        ("model.joblib", "a trees model for 3 controllers"),
        ("detections.parquet", "of 600 flows flagged"),
        ("verdicts.parquet", "of 600 flows flagged"),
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


def test_the_headline_counts_incidents_and_flagged_flows():
    cast("a", [{"src_port": n, "score": 0.9 * (n < 1520)} for n in range(3457)])
    headline = idsctl("report", "a.parquet").stdout.splitlines()[0]
    assert headline == "a.parquet: 1 incident; 1,520 of 3,457 flows flagged"
    assert "1,520 of 3,457 flows flagged\n" in idsctl("vote", "a.parquet").stderr


def test_votes_are_mentioned_only_where_several_controllers_voted():
    one, other = cast("a", [{}]), cast("b", [{}])
    assert not re.search("vote|controller", idsctl("report", one).stdout)
    assert "2 of 2 votes" in idsctl("report", one, other).stdout


def test_a_table_is_plain_aligned_and_never_wrapped(monkeypatch):
    for name, value in {"COLUMNS": "10", "FORCE_COLOR": "1", "TERM": "dumb"}.items():
        monkeypatch.setenv(name, value)
    long = "word " * 60 + "end"
    assert Table(["class", "flows"], [["[red]:smile:", 1200], ["洪水", 3]]).lines() == [
        "  class         flows",
        "  [red]:smile:  1,200",
        "  洪水              3",
    ]
    assert Table([long, "n"], []).lines() == [f"  {long}  n"]


def test_whatever_is_replaced_in_a_column_is_escaped_in_a_message():
    every = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    cleaned = pl.select(sanitize(pl.lit(pl.Series(every)))).to_series()
    unsafe = "".join(each for each, clean in zip(every, cleaned, strict=True) if each != clean)
    assert {*"\n\x1b\x9b\u202e\u2028"} <= {*unsafe}
    assert not {*printable(unsafe)} & {*unsafe}
