"""Run as `mpiexec -n 3 python -m pytest --with-mpi -m mpi`."""

import numpy as np
import pytest
from fdtd.yee_cases import SCHEMES, check_against_numpy

from distpairs import InputError, fdtd
from distpairs.backends.discovery import search
from distpairs.mpi.world import World, launched_comm

pytestmark = [pytest.mark.mpi(min_size=2), pytest.mark.timeout(120, method="thread")]


@pytest.mark.parametrize(("te", "absorber"), SCHEMES)
@pytest.mark.parametrize("rows", [2, 29, 130])  # slabs thinner than a halo, than two, and thicker
def test_slabs_agree_with_numpy(te, absorber, rows):
    check_against_numpy(World(launched_comm()), "cpu", te, absorber, (rows, 50))


def test_unlike_devices_are_neighbours():
    world = World(launched_comm())
    kinds = list(dict.fromkeys(info.kind for info in search()[0]))[-world.size :]
    check_against_numpy(world, ",".join(kinds), True, 5, (90, 30))


def test_every_rank_gets_the_result_or_the_error():
    disc = {"radius": 20, "steps": 3000, "devices": "cpu"}
    shared, alone = fdtd(comm=launched_comm(), **disc), fdtd(**disc)
    for name in ("frequencies", "probes", "h_squared"):
        np.testing.assert_array_equal(shared[name], alone[name])
    np.testing.assert_allclose(shared["energy"], alone["energy"], rtol=1e-12)
    with pytest.raises(InputError, match="Courant"):
        fdtd(comm=launched_comm(), time_step=0.71, **disc)
