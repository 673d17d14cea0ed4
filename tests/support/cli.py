"""Running the command, and reading what it wrote."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from idsctl.cli.main import app
from support.paths import COMMAND


@dataclass
class Result:
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def idsctl(*arguments, status=0):
    """Run the command in this process, which spares each call the imports."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    assert "unexpected" not in result.stderr
    return Result(result.stdout, result.stderr)


def shell(line, status=0):
    """Run a command line in real processes, for what depends on pipes and signals."""
    path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", line],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env=os.environ | {"PATH": path},
        timeout=120,
    )
    assert done.returncode == status, done.stderr
    return Result(done.stdout, done.stderr)


def prepared(*arguments, status=0):
    """Return the flows that `prepare` makes of its arguments, and its JSON summary."""
    result = idsctl("prepare", *arguments, "-o", "prepared.parquet", "--json", status=status)
    return pd.read_parquet("prepared.parquet"), result.json


def reported(artifact):
    return idsctl("report", artifact, "--format", "json").json["artifacts"][0]


def warned(summary, kind):
    """The messages of one type of warning, from a command's JSON."""
    return "\n".join(each["message"] for each in summary["warnings"] if each["type"] == kind)


def refused(line, *words):
    """Run a command that must fail in one line, and leave the directory as it was."""
    Path("out").write_text("precious")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    message = idsctl(*line.split(), "-o", "out", status=1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert len(message.splitlines()) == 1
    for word in words:
        assert word in message


def on_a_full_disk(line, kilobytes=1):
    """Run a command that must fail. Python would keep bytecode that the limit had cut short."""
    return shell(f"ulimit -f {kilobytes}; PYTHONDONTWRITEBYTECODE=1 {line}", status=1)
