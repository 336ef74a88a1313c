import numpy as np
import pytest
from fdtd.yee_cases import SCHEMES, check_against_numpy

from distpairs.mpi.world import World


@pytest.mark.parametrize(("te", "absorber"), SCHEMES)
def test_every_device_agrees_with_numpy(target, te, absorber):
    shape = (21, 37) if target == "fpga" else (101, 555)  # wider than any strip
    check_against_numpy(World(), target, te, absorber, shape)


def test_devices_and_threads_round_alike(device):
    one = check_against_numpy(World(), "cpu", False, 0, (150, 20), threads=1)
    other = check_against_numpy(World(), device, False, 0, (150, 20), threads=3)
    np.testing.assert_allclose(other.traces, one.traces, rtol=0, atol=1e-30)
    np.testing.assert_allclose(other.glow, one.glow, rtol=0, atol=1e-30)
