"""The same result on any ranks, and after a kill."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from liquids.simulations import water, written
from ranks.test_launched import MPIEXEC, finish, send, start, wait_for

from distpairs import rdf, read_result
from distpairs.engine import checkpoint

OPTIONS = {"topology": "water.gro", "bins": "lin:0:6:60", "exclude": "residue", "threads": 1}
RDF = ["rdf", "water.xtc", *(f"--{key}={value}" for key, value in OPTIONS.items()), "-o", "g.h5"]

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.skipif(not MPIEXEC, reason="no mpiexec")
def test_a_killed_job_resumes_on_three_ranks_to_the_same_bits(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    expected = rdf(written(water(frames=40), "water.xtc"), devices="cpu", **OPTIONS)
    job = start(1, *RDF, "--devices=cpu", "--checkpoint-every=0.02", LINGERING="1")
    wait_for("*.checkpoint", job)
    while not checkpoint.read(Path("g.h5.checkpoint")).counts[0][1]["done"]:
        time.sleep(0.01)
    send(signal.SIGKILL, [0])
    finish(job, status=-signal.SIGKILL)

    assert "resuming from" in finish(start(3, *RDF, "--devices=cpu", module="distpairs"))
    result = read_result("g.h5")
    np.testing.assert_equal(result.datasets, expected.datasets)
    assert 0 < result.timings["pairs"] < expected.timings["pairs"]
    assert len(result.ranks) == 3


@pytest.mark.mpi(min_size=2)
def test_frames_in_memory_give_the_bits_of_one_process():
    from mpi4py import MPI

    universe, options = water(frames=30), {"bins": [0, 2, 6], "exclude": "bonds", "devices": "cpu"}
    together = rdf(universe, **options, comm=MPI.COMM_WORLD)
    np.testing.assert_equal(together.datasets, rdf(universe, **options).datasets)


@pytest.mark.mpi(min_size=2)
def test_centres_and_changing_atoms_give_the_bits_of_one_process():
    from liquids.test_programs_files import dump
    from mpi4py import MPI

    frames = [np.random.default_rng(size).uniform(0, 10, (size, 3)) for size in range(40, 70)]
    name = Path(dump(frames, [np.arange(len(frame)) % 2 + 1 for frame in frames])).absolute()
    for given, more in (
        (MPI.COMM_WORLD.bcast(name), {"plane": "xy"}),
        (water(), {"centres": "residue"}),
    ):
        options = {"bins": [0, 2, 4], "devices": "cpu", **more}
        together = rdf(given, **options, comm=MPI.COMM_WORLD)
        if MPI.COMM_WORLD.rank == 0:
            np.testing.assert_equal(together.datasets, rdf(given, **options).datasets)
