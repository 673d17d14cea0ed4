"""The manual's reference agrees with the program, and its links lead somewhere."""

import re
import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer.main

from idsctl.cli.main import app
from idsctl.flows.columns import COLUMNS

ROOT = Path(__file__).resolve().parents[2]
refresh = SimpleNamespace(**runpy.run_path(str(ROOT / "docs/refresh.py")))
COMMANDS = typer.main.get_command(app).commands
FLAG = r"(?<![\w-])--?[a-z][a-z-]*"

for_each_page = pytest.mark.parametrize(
    "page", refresh.pages(), ids=lambda page: str(page.relative_to(ROOT))
)


def option_rows(heading):
    """The cells of each row that describes an option, in one section of the command reference."""
    page = (ROOT / "docs/reference/commands.md").read_text()
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [row.split(" | ") for row in re.findall(r"(?m)^\| (`-.*) \|$", section)]


def flags_of(command):
    names = (name for each in COMMANDS[command].params for name in each.opts + each.secondary_opts)
    return {name for name in names if name.startswith("-")}


def without_code(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", without_code(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_exactly_the_options_that_are_documented_for_it(command):
    common = [row for row in option_rows("Common options") if row[1] == "all" or command in row[1]]
    rows = common + option_rows(command)
    assert {flag for row in rows for flag in re.findall(FLAG, row[0])} == flags_of(command)


@for_each_page
def test_commands_shown_on_a_page_use_options_that_exist(page):
    text = page.read_text().replace("\\\n", "")
    for command, rest in re.findall(rf"idsctl ({'|'.join(COMMANDS)})\b([^|`(\n]*)", text):
        assert {*re.findall(FLAG, rest)} <= flags_of(command) | {"--help"}, f"{command}{rest}"


def test_the_column_reference_is_current():
    current = refresh.current_columns_page()
    assert refresh.COLUMNS_PAGE.read_text() == current, "stale: run `python docs/refresh.py`"


def test_the_folded_names_in_the_column_reference_expand_to_exactly_the_columns():
    table = refresh.COLUMNS_PAGE.read_text().partition("\n## ")[0]
    cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", table))
    echo = ["bash", "-c", " ".join(["echo", *re.findall(r"`([\w{},]+)`", cells)])]
    assert sorted(subprocess.check_output(echo, text=True).split()) == sorted(COLUMNS)


@for_each_page
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"(?<![\w/.])\w+(?:/\w+)+\.(?:py|sh)\b", page.read_text())
    roots = (ROOT, ROOT / "src/idsctl")
    assert [path for path in named if not any((root / path).exists() for root in roots)] == []


@for_each_page
def test_every_relative_link_and_anchor_resolves(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", without_code(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\((docs/[^)#]+\.md)", (ROOT / "README.md").read_text())
    assert {*(ROOT / "docs").rglob("*.md")} <= {ROOT / path for path in linked}
