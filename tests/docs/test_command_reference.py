"""The help and the command reference cover every command and option."""

import re

import pytest
import typer.main
from support.cli import idsctl
from support.paths import ROOT

from idsctl.cli.main import app

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_and_each_option_is_documented(name):
    assert f"Example: idsctl {name}" in idsctl(name, "--help").stdout
    documented = set(re.findall(r"(?<!\w)--?[a-z-]+", (ROOT / "docs/commands.md").read_text()))
    for parameter in COMMANDS[name].params:
        assert parameter.name == "inputs" or documented & {*parameter.opts}, parameter.opts
