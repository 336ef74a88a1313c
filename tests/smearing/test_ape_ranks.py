"""Run as `mpiexec -n 3 python -m pytest --with-mpi -m mpi`."""

import numpy as np
import pytest
from smearing.ape_cases import check_against_numpy
from smearing.ape_reference import random_su3

from distpairs import InputError, smear
from distpairs.backends.discovery import search
from distpairs.companions.smearing.links import Smearing
from distpairs.mpi.world import World, launched_comm

pytestmark = [pytest.mark.mpi(min_size=2), pytest.mark.timeout(120, method="thread")]


@pytest.mark.parametrize("smearing", [Smearing(0.6, 3), Smearing(0.4, 2, True, "half", 3)])
@pytest.mark.parametrize("slices", [1, 2, 4])  # for each rank, and one has one more
def test_slabs_agree_with_numpy(smearing, slices):
    world = World(launched_comm())
    check_against_numpy(world, "cpu", (slices * world.size + 1, 4, 4, 6), smearing)


@pytest.mark.parametrize("last", [1, 3], ids=["alike", "unlike"])
def test_other_devices_as_neighbours(last):
    world = World(launched_comm())
    kinds = list(dict.fromkeys(info.kind for info in search()[0]))[-min(last, world.size) :]
    check_against_numpy(world, ",".join(kinds), (5 * world.size, 2, 3, 2), Smearing(0.6, 3))


def test_every_rank_gets_the_result_or_the_error():
    comm, field = launched_comm(), random_su3((8, 2, 2, 4, 4))
    job = {"alpha": 0.5, "steps": 2, "devices": "cpu"}
    shared = smear(field if comm.rank == 0 else None, comm=comm, **job)
    np.testing.assert_array_equal(shared["links"], smear(field, **job)["links"])
    with pytest.raises(InputError, match="cannot share 1 time slices"):
        smear(field[:1], comm=comm, **job)
    with pytest.raises(InputError, match="No such file"):
        smear("missing", comm=comm, **job)
