"""Bring the generated parts of the manual up to date: `python docs/refresh.py`.

It runs the commands of every `console` and `pycon` block, replaces the output shown below them, and
rewrites the column reference. Blocks marked `sh` are not run: they need root, other machines or
the reader's own data. The pages share one temporary directory, so a page may use the files that
an earlier one in FIRST_PAGES made.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
FIRST_PAGES = [ROOT / "docs/guide.md", ROOT / "docs/training.md"]
COLUMNS_PAGE = ROOT / "docs/reference/columns.md"

_BLOCK = re.compile(r"(?ms)^```console\n(.*?)^```$")
_COMMAND = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*)")
_PYTHON_BLOCK = re.compile(r"(?ms)^```pycon\n(.*?)^```$")
_STATEMENT = re.compile(r"(?m)^>>> .*\n(?:\.\.\..*\n)*")
_SETTING = re.compile(r"IDSCTL_|(FORCE_COLOR|TTY_COMPATIBLE|TTY_INTERACTIVE|COLUMNS)$")
"""The variables by which one user's output would differ from another's."""
_MASKS = {
    # A slow machine prints a progress line every 30 seconds.
    r"(?m)^.+: [\d.,]+( \w+)? of [\d.,]+ \w+(, .+/s, .+ left)?\n": "",
    # `detect --state` names its output after the time and a random series.
    r"\d{4}-\d\d-\d\dT\d{6}Z-(\d{6})-[0-9a-f]{8}": r"TIME-\1-ID",
    # Otherwise every release would make the pages stale.
    r"idsctl \d+\.\d+\.\d+": "idsctl VERSION",
    r"(?m) +$": "",
}


def pages() -> list[Path]:
    others = {ROOT / "README.md", *(ROOT / "docs").rglob("*.md")} - {*FIRST_PAGES}
    return [*FIRST_PAGES, *sorted(others)]


def run(command: str, directory: Path, status: int = 0) -> str:
    """Return what a shell command prints, with stdout and stderr in their order on a terminal."""
    environment = {name: value for name, value in os.environ.items() if not _SETTING.match(name)}
    environment |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONUNBUFFERED": "1",
        "IDSCTL_JOBS": "1",  # The same results on any number of cores.
    }
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    if done.returncode != status:
        raise RuntimeError(f"`{command}` exited with {done.returncode}:\n{done.stdout}")
    output = done.stdout
    for pattern, replacement in _MASKS.items():
        output = re.sub(pattern, replacement, output)
    return output


def with_current_output(directory: Path) -> dict[Path, str]:
    """Run all the examples in an empty directory, and return each page as it should read."""
    shutil.copytree(ROOT / "examples", directory / "examples")

    def rerun(block: re.Match[str]) -> str:
        shown = (f"$ {each}\n{run(each, directory)}" for each in _COMMAND.findall(block[1]))
        return f"```console\n{''.join(shown)}```"

    texts = {page: _each_warning_once(_BLOCK.sub(rerun, page.read_text())) for page in pages()}
    return {page: _with_python_output(text, directory) for page, text in texts.items()}


def _with_python_output(text: str, directory: Path) -> str:
    """A page's statements share their variables, as in one interactive session."""
    variables: dict[str, object] = {"__name__": "manual"}

    def output_of(statement: str) -> str:
        source = re.sub(r"(?m)^(>>>|\.\.\.) ?", "", statement)
        with chdir(directory), redirect_stdout(StringIO()) as output:
            exec(compile(source, "<manual>", "single"), variables)
        return output.getvalue()

    def rerun(block: re.Match[str]) -> str:
        shown = (each + output_of(each) for each in _STATEMENT.findall(block[1]))
        return f"```pycon\n{''.join(shown)}```"

    return _PYTHON_BLOCK.sub(rerun, text)


def _each_warning_once(text: str) -> str:
    """Every command repeats the warnings of its input, which would bury a page's other output."""
    for warning in {*re.findall(r"(?m)^idsctl: warning: .*\n", text)}:
        before, _, after = text.partition(warning)
        text = before + warning + after.replace(warning, "")
    return text


def current_columns_page() -> str:
    generator = [sys.executable, COLUMNS_PAGE.with_suffix(".py")]
    return subprocess.run(generator, check=True, stdout=subprocess.PIPE, text=True).stdout


def take_screenshot(directory: Path) -> None:
    """Photograph the top of the HTML report that the examples wrote, for the README."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1360, "height": 880})
        page.goto((directory / "incidents.html").as_uri())
        page.screenshot(path=ROOT / "docs/report.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--screenshot", action="store_true", help="also retake docs/report.png")
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        texts = with_current_output(Path(directory)) | {COLUMNS_PAGE: current_columns_page()}
        if arguments.screenshot:
            take_screenshot(Path(directory))
    for page, text in texts.items():
        if text != page.read_text():
            page.write_text(text)
            print(f"Refreshed {page.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
