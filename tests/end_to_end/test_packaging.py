"""What the wheel holds."""

import subprocess
import sys
import zipfile
from pathlib import Path

from support.paths import ROOT


def test_the_wheel_has_every_file_of_the_source_and_the_completions():
    line = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()]
    subprocess.run(line, cwd=ROOT, check=True, capture_output=True)
    packed = {*zipfile.ZipFile(*Path().glob("*.whl")).namelist()}
    source = (path for path in (ROOT / "src").rglob("*.*") if "__pycache__" not in path.parts)
    assert {str(path.relative_to(ROOT / "src")) for path in source} <= packed
    assert sum("/share/" in name for name in packed) == 3
