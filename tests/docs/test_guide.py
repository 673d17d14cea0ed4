"""What the manual and the examples tell an operator to type."""

import configparser
import re
import shutil
from pathlib import Path

import iot_site
import pytest
from packets import pcap
from support.cli import reported, shell
from support.paths import ROOT
from support.requirements import program

EXAMPLES = ROOT / "examples"


@pytest.mark.slow
def test_the_guide_runs_from_top_to_bottom_on_real_captures(data):
    program("tshark")
    Path("ordinary").mkdir()
    for capture in (data / "captures/traffic").glob("iot_setup_*"):
        shutil.copy(capture, "ordinary")
    shutil.copy(data / "captures/traffic/app_pps_p2p_video.pcap", "today.pcap")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL)
    shown = shell("set -e\n" + "\n".join(blocks)).stdout
    assert re.search(r"(?m)^today.detections.parquet: \d+ incident", shown)
    assert reported("findings")["attacks"] == reported("today.detections.parquet")["attacks"]
    assert Path("evidence.pcapng").stat().st_size > 1000


@pytest.mark.slow
def test_the_offline_audit_writes_its_page_and_fails_on_attacks(site):
    calm = iot_site.Site(1)
    for address in iot_site.SENSORS:
        calm.sensor(address)
    Path("calm.pcap").write_bytes(pcap(sorted(calm.packets, key=lambda packet: packet.time)))
    shell(f"sh {EXAMPLES}/audit.sh calm.pcap {site}/tuesday.pcap audit", status=3)
    assert "anomaly" in Path("audit/audit.html").read_text()


@pytest.fixture
def localised(site):
    """Set a sensor up here, and return what turns an example's paths into ours."""
    Path("captures").mkdir()
    shutil.copy2(site / "tuesday.pcap", "captures")
    shutil.copy(site / "model.joblib", "site.joblib")
    return lambda text: re.sub("/var/lib/idsctl/|/var/spool/|/opt/idsctl/bin/", "", text)


def test_the_crontab_is_silent_but_for_the_mornings_report(localised):
    text = localised((EXAMPLES / "crontab").read_text())
    variables = " ".join(re.findall(r"(?m)^IDSCTL_.*", text))
    detect, report, tidy = re.findall(r"(?m)^[\d*](?:\S* ){5}(.*)", text)
    result = shell(f"export {variables}; {detect}")
    assert result.stdout == result.stderr == ""

    (found,) = Path("findings").iterdir()
    report = report.replace("\\%", "%").replace("yesterday", found.name[:10])
    assert "password guessing" in shell(f"export {variables}; {report}; {tidy}").stdout


def test_the_service_runs(localised):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(localised((EXAMPLES / "idsctl.service").read_text()))
    shell(unit["Service"]["ExecStart"])
    assert reported("findings")["attacks"] > 1000
