"""Findings about a host or a pair of hosts become incidents."""

import json
from dataclasses import replace

import pytest
from support.cli import idsctl, reported, shell
from support.traffic import NOON
from support.votes import cast

from idsctl.findings import Finding

START = int(NOON) * 10**6
SWEEP = Finding("host sweep", "It tried 200 hosts.", "10.0.0.7", flows=200, score=0.9)
BEACON = Finding("beaconing", "It called every 60 s.", "10.0.0.8", "198.51.100.1")
BEACON = replace(BEACON, first=START, last=START + 60 * 10**6)
CALM = [{"score": 0}]


def classes(*arguments):
    (summary,) = idsctl("report", *arguments, "--json").json["artifacts"]
    return [incident["predicted"] for incident in summary["incidents"]]


def test_a_finding_is_an_incident_with_its_hosts_times_and_summary():
    sweep, beacon = reported(cast("a", CALM, findings=[BEACON, SWEEP]))["incidents"]
    assert (sweep["rank"], sweep["flows"], sweep["victims"]["count"]) == (1, 200, 0)
    assert (beacon["attackers"]["busiest"], beacon["victims"]["busiest"]) == (
        ["10.0.0.8"],
        ["198.51.100.1"],
    )
    assert (beacon["first"], beacon["last"]) == ("2026-03-02T12:00:00Z", "2026-03-02T12:01:00Z")
    assert (beacon["explanation"], beacon["reasons"]) == (BEACON.summary, None)


def test_findings_are_ranked_among_the_other_incidents():
    file = cast("a", [{}] * 3, findings=[BEACON, SWEEP])
    assert classes(file) == ["host sweep", "guessing", "beaconing"]
    assert classes(file, "--top", 2) == ["host sweep", "guessing"]
    assert "3 incidents; 3 of 3 flows flagged" in idsctl("report", file, "--top", 1).stdout


@pytest.mark.parametrize("rows", [CALM, []], ids=["benign flows", "no flows"])
@pytest.mark.parametrize("format", ["text", "html", "json", "csv", "eve"])
def test_a_finding_is_an_attack_unless_it_is_allowed(format, rows):
    file = cast("a", rows, findings=[SWEEP])
    line = ["report", file, "--format", format, "--fail-on-attack"]
    shown = idsctl(*line, status=3).stdout
    assert SWEEP.summary in shown
    assert "no attacks" not in shown.lower()
    assert "no traffic" not in shown.lower()
    assert SWEEP.attacker not in idsctl(*line, "--allow", SWEEP.attacker).stdout


@pytest.mark.parametrize(
    ("allowed", "kept"),
    [
        ("10.0.0.0/24", []),
        ("10.0.0.7", ["beaconing"]),
        ("to:0.0.0.0/0", ["host sweep"]),
        ("10.0.0.7+22, tcp, 0-65535", ["host sweep", "beaconing"]),
    ],
)
def test_an_allow_rule_covers_a_finding_only_if_all_its_parts_match(allowed, kept):
    file = cast("a", CALM, findings=[SWEEP, BEACON])
    assert classes(file, "--allow", allowed) == kept
    assert ("allowed" in idsctl("report", file, "--allow", allowed).stdout) == (len(kept) < 2)


def test_a_finding_makes_no_rule():
    line = "report", cast("a", CALM, findings=[BEACON]), "--format", "nft", "--fail-on-attack"
    assert BEACON.attacker not in idsctl(*line, status=3).stdout


def test_findings_pass_through_a_vote_and_each_counts_once():
    same = [{"flow_id": 1, "score": 0}]
    one, other = cast("a", same, findings=[SWEEP]), cast("b", same, findings=[SWEEP, BEACON])
    assert "2 findings; 0 of 1 flow flagged" in idsctl("vote", one, other, "-o", "both").stderr
    idsctl("vote", one, "-o", "first")
    for files in ([one, other], ["both"], ["first", "both"], ["both", "both"]):
        assert classes(*files) == ["host sweep", "beaconing"]
    piped = shell(f"idsctl vote {one} {other} -o - | idsctl report - --fail-on-attack", status=3)
    assert "2 incidents" in piped.stdout


def test_a_findings_text_and_times_are_not_trusted():
    text = "=\x1b[2J<b>"
    file = cast("a", CALM, findings=[Finding(text, text, text, text, first=-5, last=2**62)])
    for format in ("text", "html", "csv", "eve"):
        assert "\x1b" not in idsctl("report", file, "--format", format).stdout
    assert json.loads(idsctl("report", file, "--format", "eve").stdout)["event_type"] == "alert"
