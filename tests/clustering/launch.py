"""Runs Python alone or under mpiexec."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def python(*words, ranks=1, status=0):
    command = [sys.executable, *map(str, words)]
    if ranks > 1:
        beside = shutil.which("mpiexec", path=Path(sys.executable).parent)
        if not (launcher := beside or shutil.which("mpiexec")):
            pytest.skip("no mpiexec")
        command = [launcher, "-n", str(ranks), *command]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout
