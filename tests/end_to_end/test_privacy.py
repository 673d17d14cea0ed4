"""Nothing is sent, and only what the manual lists is written. All runs in a network namespace that
has no route, with an empty HOME and TMPDIR, and with none of the tests' own variables."""

import ast
import os
import re
import shutil
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest
from support.models import QUICKLY, small_vgg
from support.paths import COMMAND, ROOT
from support.requirements import lack, program

from idsctl.models.registry import MODELS
from idsctl.reports.registry import FORMATS

CALLS = "connect,sendto,sendmsg,sendmmsg,?open,openat,?creat,?mkdir,mkdirat"
pytestmark = pytest.mark.slow


class Sandbox:
    def __init__(self, root):
        self.root, self.work = root, root / "work"
        for name in ("work", "home", "tmp", "calls"):
            (root / name).mkdir()
        if subprocess.run([program("unshare"), "--net", "true"]).returncode:
            lack("a network namespace takes root")

    def run(self, *lines):
        variables = {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}
        variables |= {"PATH": f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"}
        variables |= {"HOME": str(self.root / "home"), "TMPDIR": str(self.root / "tmp")}
        line = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
        line += [program("strace"), "-ff", "-y", "--seccomp-bpf", f"--trace={CALLS}"]
        line += ["-o", self.root / "calls/of", "bash", "-eo", "pipefail", "-c", "\n".join(lines)]
        done = subprocess.run(
            line, cwd=self.work, env=variables, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, done.stderr
        return done

    def calls(self):
        return "".join(each.read_text() for each in (self.root / "calls").iterdir())

    def peers(self):
        """Each address and port that was tried. A look-up of a name would try port 53."""
        found = re.findall(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"', self.calls())
        return {(address, int(port)) for port, address in found}

    def unlisted(self):
        """What was written outside the working directory, even for a moment, and is not listed."""
        calls = self.calls()
        files = re.findall(
            r"^(?:creat|open.*O_(?:WRONLY|RDWR|CREAT)).* = \d+<([^>]+)>", calls, re.M
        )
        directories = re.findall(r'^mkdir.*"(/[^"]+)".* = 0$', calls, re.M)
        assert files
        places = [*self._listed(), str(self.work), "/dev/null", "/dev/tty", "/proc"]
        return {
            path
            for path in {*files, *directories}
            if not any(fnmatch(f"{path}/", f"{place}/*") for place in places)
            and not (path in directories and any(it.startswith(f"{path}/") for it in places))
        }

    def _listed(self):
        page = (ROOT / "docs/privacy.md").read_text().partition("## Files")[2]
        for cell in re.findall(r"^\| (.*?) \|", page, re.M):
            for place in re.findall(r"`([^`]+)`", cell):
                place = place.replace("~", f"{self.root}/home")
                yield place.replace("$TMPDIR", f"{self.root}/tmp").replace("...", "*")


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path.resolve())


def test_every_command_and_model_sends_nothing_and_writes_only_what_is_listed(sandbox, site, toy):
    small_vgg(sandbox.work / "vgg.safetensors")
    for each in (*site.glob("*day.pcap"), *site.glob("*day.csv"), toy / "train.csv"):
        shutil.copy(each, sandbox.work)
    options = {kind: " ".join(map(str, QUICKLY[kind])) for kind in MODELS}
    done = sandbox.run(
        "export IDSCTL_QUIET=1 IDSCTL_JOBS=2",
        "idsctl prepare monday.pcap --labels monday.csv -o flows",
        "idsctl select flows --iterations 2 -o features",
        "idsctl partition --simulate --controllers 2 -o subnets",
        *(f"idsctl train train.csv --model {kind} {options[kind]} -o {kind}" for kind in MODELS),
        *(f"idsctl detect - -m {kind} -o {kind}.found < train.csv" for kind in MODELS),
        # These fits are in other processes.
        "idsctl train train.csv --model ocae --epochs 1 --tune --trials 2 --partition subnets",
        "idsctl train train.csv --model escnn --epochs 1 --tune --trials 1 -o tuned",
        "idsctl train flows --features features --folds 2 -o model",
        "idsctl train flows --update model -o updated",
        "idsctl detect tuesday.pcap -m model --state state -o findings",
        "idsctl detect tuesday.pcap -m model -o - | idsctl vote - -o verdicts",
        "idsctl vote trees.found pcnn.found -o joined",
        *(f"idsctl report verdicts --format {each} -o report.{each}" for each in FORMATS),
        "idsctl report tuned subnets features -o models.html",
    )
    assert sandbox.peers() == set()
    assert sandbox.unlisted() == set()
    assert [each.name for each in sandbox.work.glob(".*")] == [".state.lock"]
    assert [each.name for each in (sandbox.root / "tmp").rglob("*")] == ["torchinductor_root"]
    assert all(line.startswith("idsctl: warning: ") for line in done.stderr.splitlines())


def test_a_worker_talks_to_its_cluster_alone(sandbox, toy):
    shutil.copy(toy / "train.csv", sandbox.work)
    dask = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    sandbox.run(
        "export DASK_TEMPORARY_DIRECTORY=$PWD IDSCTL_CLUSTER=tcp://127.0.0.1:8786",
        "trap 'kill -9 $(jobs -p)' EXIT",
        f"dask scheduler {dask} &",
        f"dask worker $IDSCTL_CLUSTER {dask} --no-nanny --nthreads 1 &",
        """python -c 'import distributed as d
d.Client("127.0.0.1:8786", timeout=90).wait_for_workers(1, timeout=90)'""",
        "idsctl partition --simulate --controllers 2 -o subnets",
        "idsctl train train.csv --model ocae --epochs 1 --partition subnets -o model",
        "idsctl detect train.csv -m model",
    )
    assert {address for address, _ in sandbox.peers()} == {"127.0.0.1"}
    assert 53 not in {port for _, port in sandbox.peers()}
    assert sandbox.unlisted() == set()


def test_a_program_that_imports_a_module_has_no_telemetry_whatever_its_variables(sandbox, toy):
    (sandbox.work / "program.py").write_text(
        "from idsctl.files.input import InputFile\n"
        "from idsctl.models.model import read_model\n"
        f"model = read_model(InputFile('{ROOT}/tests/fixtures/format-1/escnn.joblib'))[1]\n"
        "model.members[0].predictor.scorer(len(model.features), len(model.classes))\n"
    )
    sandbox.run("ORT_DISABLE_TELEMETRY=0 python program.py > output")
    assert sandbox.peers() == set()
    assert not [*(sandbox.root / "home").iterdir()]


HUB = """
import http.server, os, pathlib, threading

class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        print([self.command, self.path, self.headers["User-Agent"]])
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", '"' + "b" * 40 + '"')
        self.send_header("Content-Length", len(weights))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(weights)

weights = pathlib.Path("vgg.safetensors").read_bytes()
server = http.server.HTTPServer(("127.0.0.1", 8080), Hub)
threading.Thread(target=server.serve_forever, daemon=True).start()
os.environ["HF_ENDPOINT"] = "http://127.0.0.1:8080"
import huggingface_hub.constants  # As a program might, before idsctl.
from idsctl.models.neural.vgg_backbone import Vgg
Vgg("some/vgg", 1), Vgg("some/vgg", 1)
"""


def test_the_hub_is_asked_once_for_the_backbone_and_told_nothing_else(sandbox):
    small_vgg(sandbox.work / "vgg.safetensors")
    (sandbox.work / "program.py").write_text(HUB)
    requests = [*map(ast.literal_eval, sandbox.run("python program.py").stdout.splitlines())]
    path = "/some/vgg/resolve/main/model.safetensors"
    assert [request[:2] for request in requests] == [["HEAD", path], ["GET", path]]
    agent = rf"unknown/None; hf_hub/[\d.]+; python/{sys.version.split()[0]}"
    assert all(re.fullmatch(agent, request[2]) for request in requests)
    assert sandbox.peers() == {("127.0.0.1", 8080)}
    assert sandbox.unlisted() == set()
