"""A finished report, as Python code gets it."""

import json
import sys
from pathlib import Path

from support.cli import idsctl, shell
from support.votes import cast

from idsctl.diagnostics.stats import RunStats
from idsctl.files.discovery import open_inputs
from idsctl.reports.builder import ReportBuilder
from idsctl.reports.options import ReportOptions
from idsctl.reports.registry import render


def test_a_finished_report_renders_as_the_command_does_without_reading_again():
    file = cast("a", [{"start": 2000 * n} for n in range(9)])
    formats = ("text", "json", "html", "csv")
    expected = {it: idsctl("report", file, "--format", it).stdout for it in formats}

    stats = RunStats()
    report = ReportBuilder(open_inputs([file], False, stats), ReportOptions(), stats).report()
    Path(file).unlink()
    assert {it: "".join(render(report, it)) for it in formats} == expected
    assert report.incident_records() == json.loads(expected["json"])["artifacts"][0]["incidents"]


def test_the_options_of_a_report_load_no_heavy_library():
    code = "import sys, idsctl.reports.options, idsctl.voting.config; print(*sys.modules)"
    loaded = shell(f"{sys.executable} -c '{code}'").stdout.split()
    assert not {"numpy", "pyarrow", "polars", "rich"} & {*loaded}


def test_each_format_lists_its_own_number_of_incidents():
    file = cast("a", [{"start": 2000 * n} for n in range(9)])
    for top, in_text, in_json in [((), 5, 9), (("--top", 7), 7, 7)]:
        (summary,) = idsctl("report", file, "-o", "r.txt", "--json", *top).json["artifacts"]
        assert len(summary["incidents"]) == in_json
        assert Path("r.txt").read_text().count(". guessing") == in_text
