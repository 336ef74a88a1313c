"""Run as `mpiexec -n 3 python -m pytest --with-mpi -m mpi`, with two ranks or more."""

import os
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stream.helpers import load, run

from distpairs import DistpairsError, InputError
from distpairs.backends.discovery import search

pytestmark = [pytest.mark.mpi(min_size=2), pytest.mark.timeout(100, method="thread")]
FRAMES = np.arange(100 * 6, dtype=np.float32).reshape(100, 2, 3)


@pytest.fixture
def comm():
    from mpi4py import MPI

    return MPI.COMM_WORLD


def fail_at_frame_40(frame):
    if frame[0, 0] == FRAMES[40, 0, 0]:
        raise ValueError("no beam")
    return frame


def interrupt_the_last_rank(frame):
    from mpi4py import MPI

    if MPI.COMM_WORLD.rank == MPI.COMM_WORLD.size - 1:
        os.kill(os.getpid(), signal.SIGTERM)
    return frame


@pytest.mark.parametrize("other", ["cpu", "cuda", "opencl"])
def test_every_rank_works_and_order_is_kept(comm, other):
    if not search([other])[0]:
        pytest.skip(f"no {other} device")
    pipeline = """[memory-in name=x, dummy-data width=3 init=1, dummy-data width=3 init=3 number=4
        ! average] ! flat-field-correct ! [memory-out name=y, average ! memory-out name=mean]"""
    result = run(pipeline, objects={"x": FRAMES}, comm=comm, devices=f"cpu,{other}", batch=3)
    assert_array_equal(result["y"], (FRAMES - 1) / 2)
    assert_allclose(result["mean"][0], (FRAMES.mean(0) - 1) / 2)
    assert len(result["frames_by_rank"]) == comm.size
    assert result["frames_by_rank"].min() > 0


def test_an_error_on_any_rank_reaches_all_and_keeps_the_frames_before(comm):
    tasks = f"python function={__name__}:fail_at_frame_40 ! write filename=a.h5:/y"
    with pytest.raises(DistpairsError, match=r"python \(task 2\): ValueError: no beam"):
        run(f"memory-in name=x ! {tasks}", objects={"x": FRAMES}, comm=comm)
    if comm.rank == 0:
        assert_array_equal(load("a.h5:/y"), FRAMES[:40])


def test_a_signal_to_one_rank_stops_all(comm):
    pipeline = "dummy-data number=1000000000 ! python function=f ! null"
    with pytest.raises(DistpairsError, match="stopped after"):
        run(pipeline, objects={"f": interrupt_the_last_rank}, comm=comm)


def test_mistakes_reach_every_rank(comm):
    with pytest.raises(InputError, match="no such task"):
        run("dummy-data ! nul", comm=comm)
    with pytest.raises(InputError, match="cannot go to other ranks"):
        run("dummy-data number=9 ! python function=f ! null", objects={"f": lambda x: x}, comm=comm)
