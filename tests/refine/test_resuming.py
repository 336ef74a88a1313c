"""`refine` as a command: stopped, killed and resumed, on any ranks."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from distpairs import Result, read_result
from distpairs.base.errors import DistpairsError
from distpairs.cli import main
from distpairs.engine import checkpoint
from distpairs.scattering.refine.chain import Chain

MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
JOB = shlex.split("refine start.xyz --gr a.gr --closest 1.5 --moves 30000 -o out.h5")
CHECKPOINT = Path("out.h5.checkpoint")
OFTEN = ["--checkpoint-every", "0.001"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.random.default_rng(0).uniform(0, 14, (150, 3))
    atoms = "".join(f"{'SO'[k % 2]} {x} {y} {z}\n" for k, (x, y, z) in enumerate(rows))
    Path("start.xyz").write_text(f'150\nLattice="14 0 0 0 14 0 0 0 14"\n{atoms}')
    r = 0.05 * np.arange(1, 130)
    np.savetxt("a.gr", np.transpose([r, np.sin(3 * r)]))


def assert_as_unbroken(*flags):
    assert not CHECKPOINT.exists()
    assert main([*JOB, *flags, "-o", "whole.h5"]) == 0
    np.testing.assert_equal(read_result("out.h5").datasets, read_result("whole.h5").datasets)


def stopped(monkeypatch, *flags):
    """The exit status of a run that gets SIGTERM in its third stage."""
    advance = Chain.advance

    def signalling(chain):
        if chain.moves == 600 and chain.number == 0:
            os.kill(os.getpid(), signal.SIGTERM)
        return advance(chain)

    with monkeypatch.context() as patch:
        patch.setattr(Chain, "advance", signalling)
        return main([*JOB, *OFTEN, *flags])


def test_a_stopped_run_resumes_and_is_shown(monkeypatch, capsys):
    assert stopped(monkeypatch, "--chains", "2") == 75
    assert "and the same command resumes" in capsys.readouterr().err
    assert main(JOB) == 0
    assert "resuming from out.h5.checkpoint" in capsys.readouterr().err
    assert_as_unbroken("--chains", "2")
    assert main(["show", "out.h5", "--plot", "out.png", "--csv", "out.csv"]) == 0
    table = np.genfromtxt("out.csv", delimiter=",", names=True)
    np.testing.assert_array_equal(table["sigma_OS"], read_result("out.h5")["partials/sigma"][1])


def test_a_checkpoint_that_is_not_this_jobs_is_refused_and_kept(monkeypatch, capsys):
    assert stopped(monkeypatch) == 75
    kept = CHECKPOINT.read_bytes()
    for flags in ("--seed 1", "--chains 2", "--sigma 3", "--radiation neutron", "--closest S-S=2"):
        assert main([*JOB, *flags.split()]) == 2
        assert "another job" in capsys.readouterr().err
    assert CHECKPOINT.read_bytes() == kept

    ((digest, arrays),) = checkpoint.read(CHECKPOINT).counts
    checkpoint.write(
        CHECKPOINT, checkpoint.Contents([(digest, arrays | {"chains_version": np.array(2)})], {})
    )
    assert main(JOB) == 2
    assert "later distpairs" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:the disk is full")
def test_a_stop_that_saves_nothing_does_not_exit_with_75(monkeypatch, capsys):
    def full(*_):
        raise DistpairsError("the disk is full")

    monkeypatch.setattr(checkpoint, "write", full)
    assert stopped(monkeypatch) == 1
    assert "not saved" in capsys.readouterr().err


def test_the_moves_are_kept_if_the_result_cannot_be_written(monkeypatch):
    def full(*_):
        raise DistpairsError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(Result, "write", full)
        assert main(JOB) == 1
    with monkeypatch.context() as patch:
        patch.delattr(Chain, "advance")
        assert main(JOB) == 0
    assert_as_unbroken()


@pytest.mark.skipif(not MPIEXEC, reason="no mpiexec")
def test_a_killed_run_resumes_on_other_ranks():
    flags = ["--chains", "3", "--moves", "100000"]
    command = [sys.executable, "-m", "distpairs", *JOB]
    with subprocess.Popen([*command, *flags, *OFTEN, "--threads", "1"]) as running:
        while not CHECKPOINT.exists() and running.poll() is None:
            time.sleep(0.002)
        running.kill()
    assert CHECKPOINT.exists()
    subprocess.run([MPIEXEC, "-n", "2", *command, *flags, *OFTEN], check=True)
    assert_as_unbroken(*flags)


def test_a_job_files_paths_start_from_its_folder_and_a_flags_do_not():
    Path("job").mkdir()
    shutil.copy("a.gr", "job/own.gr")
    Path("job/job.toml").write_text(
        'kind = "refine"\nstart = "../start.xyz"\nmoves = 10\nclosest = 0\n'
        '[[gr]]\ndata = "own.gr"\nrange = [1, 5]\n'
    )
    for flags, source in (([], "job/own.gr"), (["--gr", "a.gr"], "a.gr")):
        assert main(["run", "job/job.toml", *flags]) == 0
        assert read_result("job.h5")["fits/sources"].tolist() == [source]
