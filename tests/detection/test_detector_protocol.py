"""A detector that is no model runs beside one, and its findings become incidents."""

import os
import shutil
from pathlib import Path

import pytest
from support import cli
from support.detectors import BusyHosts

import idsctl

pytestmark = pytest.mark.filterwarnings("ignore::idsctl.IdsctlWarning")


def busy_hosts(detections):
    incidents = idsctl.report(detections).to_dict()["artifacts"][0]["incidents"]
    return sorted(each["explanation"] for each in incidents if each["predicted"] == "busy host")


def expected(*captures):
    counts = idsctl.prepare([*captures]).src_ip.value_counts()
    return sorted(f"{host} began {flows} flows" for host, flows in counts[counts >= 300].items())


def test_findings_pass_through_the_vote_to_the_report(site):
    found = idsctl.detect(site / "tuesday.pcap", site / "model.joblib", detectors=[BusyHosts(300)])
    assert busy_hosts(idsctl.vote(found)) == expected(site / "tuesday.pcap") != []

    found[~found.attack].to_parquet("benign.parquet")
    printed = cli.idsctl("report", "benign.parquet", "--fail-on-attack", status=3).stdout
    assert "busy host" in printed and "no attacks" not in printed.lower()
    cli.idsctl("vote", "benign.parquet", "--fail-on-attack", status=3)


def test_a_detectors_state_lasts_from_one_incremental_run_to_the_next(site):
    Path("caps").mkdir()
    how = {"model": site / "model.joblib", "state": "state", "output": "found"}
    for day in ("monday", "tuesday"):
        os.utime(shutil.copy(site / f"{day}.pcap", "caps"), (0, 0))
        assert not idsctl.detect("caps", **how, detectors=[BusyHosts(300)]).stats.findings
    idsctl.detect("caps", **how, detectors=[BusyHosts(300)], flush=True)
    assert busy_hosts("found") == expected("caps") != []
