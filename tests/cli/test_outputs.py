"""An output takes the place of no input, and belongs to one job at a time."""

import errno
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

COUNT = "count a.npy --bins 0,1,2 --devices cpu -o"


@pytest.fixture(autouse=True)
def points(in_empty_folder):
    np.save("a.npy", np.eye(3))


@pytest.mark.parametrize(
    "spelling", ["r.h5", "./r.h5", "folder/../r.h5", "here/r.h5", "~/r.h5", "soft", "hard"]
)
def test_an_input_under_any_name(distpairs, monkeypatch, spelling):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    distpairs(f"{COUNT} r.h5")
    Path("folder").mkdir()
    Path("here").symlink_to(".")
    Path("soft").symlink_to("r.h5")
    Path("hard").hardlink_to("r.h5")
    before = Path("r.h5").read_bytes()
    for line in (
        f"show r.h5 --csv {spelling}",
        f"show {spelling} --csv r.h5",
        f"count a.npy --bins r.h5:/edges -o {spelling}",
    ):
        assert "would overwrite the input" in distpairs(line, 2)
    assert Path("r.h5").read_bytes() == before


def test_a_checkpoint_is_an_output_too(distpairs):
    Path("r.h5.checkpoint").write_text("0 0 0\n1 1 1\n")
    assert "overwrite the input" in distpairs("count r.h5.checkpoint --bins 0,1 -o r.h5", 2)


@pytest.mark.parametrize("how", ["link", "virtual"])
def test_a_file_that_an_input_draws_on(distpairs, how):
    with h5py.File("source.h5", "w") as source, h5py.File("view.h5", "w") as view:
        source["xyz"] = np.eye(3)
        if how == "link":
            view["xyz"] = h5py.ExternalLink("source.h5", "xyz")
        else:
            layout = h5py.VirtualLayout((3, 3), float)
            layout[:] = h5py.VirtualSource(source["xyz"])
            view.create_virtual_dataset("xyz", layout)
    distpairs("count view.h5 --bins 0,2 --devices cpu -o r.h5")
    assert "overwrite the input" in distpairs("count view.h5 --bins 0,2 -o source.h5", 2)


PAUSED = """
import sys
from distpairs.cli import main
from distpairs.jobs.result import Result

Result.write = lambda *_: print(flush=True) or sys.stdin.read()
main()
"""


def test_a_second_job_is_refused_until_the_first_has_gone(distpairs):
    Path("link.h5").symlink_to("r.h5")
    command = [sys.executable, "-c", PAUSED, *COUNT.split(), "r.h5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        for name in ("r.h5", "link.h5", "r.h5"):
            said = distpairs(f"{COUNT} {name}", 2)
            assert f"another job is writing {name} (process {first.pid} on" in said
        distpairs(f"{COUNT} other.h5")
        first.kill()
    distpairs(f"{COUNT} r.h5")
    assert {path.name for path in Path().iterdir()} == {"a.npy", "link.h5", "other.h5", "r.h5"}


def test_a_file_system_without_locks_stops_no_job(distpairs, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", refuse)
    distpairs(f"{COUNT} r.h5")
    assert {path.name for path in Path().iterdir()} == {"a.npy", "r.h5"}
