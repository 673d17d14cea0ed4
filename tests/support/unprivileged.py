"""Running a command line as a real user without privileges, since permissions do not stop root."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from support.cli import shell
from support.paths import ROOT
from support.requirements import lack, program

NOBODY = 65534


def unprivileged(line, status=0):
    """Like `shell`, as a user who has no HOME and cannot write to the install.

    The user is given the working directory, but nothing in it. Other tests' and fixtures'
    directories are closed to it, so copy in what it is to read.
    """
    if os.getuid() or subprocess.run([program("unshare"), "--mount", "true"]).returncode:
        lack("becoming another user takes root and a mount namespace")
    temporary = Path.cwd().with_name("nobody")  # One for all tests, which then compile only once.
    temporary.mkdir(exist_ok=True)
    for own in (Path.cwd(), temporary):
        os.chown(own, NOBODY, NOBODY)

    unset = ["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR", "BASH_ENV"]
    user = [program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    user += ["env", *(f"--unset={name}" for name in unset), f"TMPDIR={temporary}"]
    user += ["bash", "-o", "pipefail", "-c", line]
    steps = _opening({Path(sys.base_prefix), Path(sys.prefix), ROOT, Path.cwd(), temporary})
    script = "\n".join(["set -e", *steps, f"exec {shlex.join(user)}"])
    return shell(shlex.join(["unshare", "--mount", "bash", "-c", script]), status)


def _opening(directories):
    """Commands that make these reachable in a private mount namespace. A closed ancestor, such as
    root's home, is covered with an empty directory, and only these are mounted back into it."""
    closed = {
        each: ancestors[-1]
        for each in sorted(map(Path.resolve, directories))
        if (ancestors := [it for it in each.parents if not it.stat().st_mode & 0o001])
    }
    kept = [*enumerate((shlex.quote(str(each)) for each in closed), start=10)]
    yield from (f"exec {descriptor}<{path}" for descriptor, path in kept)
    for ancestor in {*closed.values()}:
        yield f"mount -t tmpfs -o mode=755 tmpfs {shlex.quote(str(ancestor))}"
    for descriptor, path in kept:
        yield f"(umask 022; mkdir -p {path})"
        yield f"mount --no-canonicalize --bind /proc/self/fd/{descriptor} {path}"
        yield f"exec {descriptor}<&-"
    yield 'cd "$PWD"'
