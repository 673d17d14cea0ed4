"""The manual's examples run and show their real output, and the files in examples/ work."""

import configparser
import csv
import json
import os
import re
import runpy
import shutil
from ipaddress import ip_address, ip_network
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
refresh = SimpleNamespace(**runpy.run_path(str(ROOT / "docs/refresh.py")))


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The directory in which the manual's examples have run, and each page as it should read."""
    for program in ("jq", "tshark"):
        if not shutil.which(program):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    directory = tmp_path_factory.mktemp("manual")
    return SimpleNamespace(directory=directory, pages=refresh.with_current_output(directory))


def reported(artifact, directory):
    refresh.run(f"idsctl report {artifact} -o reported.json", directory)
    return json.loads((directory / "reported.json").read_text())["artifacts"][0]


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def involves(incident, attack):
    """Whether the busiest hosts on both sides of an incident are those of a planted attack."""
    return all(
        ip_address(incident[side].split()[0]) in ip_network(attack[side])
        for side in ("attacker", "victim")
    )


def test_the_pages_show_current_output(manual):
    for page, current in manual.pages.items():
        assert page.read_text() == current, f"{page.name} is stale: run `python docs/refresh.py`"


def test_the_guide_finds_every_planted_attack_and_nothing_else(manual):
    planted = read_csv(manual.directory / "tuesday.labels.csv")
    # Rows without a rank are warnings.
    incidents = [row for row in read_csv(manual.directory / "audit.csv") if row["rank"]]
    found = [attack["class"] for row in incidents for attack in planted if involves(row, attack)]
    assert sorted(found) == ["beaconing", "flood", "password guessing", "scan"]
    assert len(incidents) == 4

    shown = manual.pages[ROOT / "docs/guide.md"]
    for attack in planted:  # The flood's sources are forged, so it is known by its victim.
        assert attack["victim" if attack["class"] == "flood" else "attacker"] in shown


def test_the_guides_filter_extracts_packets(manual):
    assert (manual.directory / "evidence.pcapng").stat().st_size > 1000


def test_incremental_runs_flag_as_many_flows_as_one_run(manual):
    whole = reported("tuesday.detections.parquet", manual.directory)
    assert reported("detections", manual.directory)["attacks"] == whole["attacks"] > 0


def test_the_audit_script_writes_its_page_and_fails_on_attacks(manual, tmp_path):
    inputs = f"{manual.directory}/ordinary {manual.directory}/tuesday.pcap"
    refresh.run(f"sh {EXAMPLES}/audit.sh {inputs} audit", tmp_path, status=3)
    assert "anomaly" in (tmp_path / "audit/audit.html").read_text()


@pytest.fixture
def sensor(manual, tmp_path):
    """A directory with a sensor's captures and model."""
    (tmp_path / "captures").mkdir()
    shutil.copy2(manual.directory / "tuesday.pcap", tmp_path / "captures")
    shutil.copy(manual.directory / "site.joblib", tmp_path)
    return tmp_path


def with_local_paths(example):
    text = (EXAMPLES / example).read_text()
    return re.sub("/var/lib/idsctl/|/var/spool/|/opt/idsctl/bin/", "", text)


def test_the_crontab_prints_only_the_morning_report(sensor):
    text = with_local_paths("crontab")
    variables = " ".join(re.findall(r"(?m)^IDSCTL_.*", text))
    detect, report, tidy = re.findall(r"(?m)^[\d*](?:\S* ){5}(.*)", text)
    assert refresh.run(f"export {variables}; {detect}", sensor) == ""

    (found,) = (sensor / "detections").iterdir()
    report = report.replace("\\%", "%").replace("yesterday", found.name[:10])
    assert "password guessing" in refresh.run(f"export {variables}; {report}; {tidy}", sensor)


def test_the_systemd_service_runs(sensor):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(with_local_paths("idsctl.service"))
    refresh.run(unit["Service"]["ExecStart"], sensor)
    assert reported("detections", sensor)["attacks"] > 1000
