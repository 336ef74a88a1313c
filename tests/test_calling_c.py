import numpy as np
import pytest

from distpairs.base.kernels import call


def test_arguments_are_held_to_the_definition():
    radians, out = np.array([0.5, 1, 1.5, 2]), np.empty((2, 4))
    call("sines_and_cosines", radians, 4, *out)
    np.testing.assert_allclose(out, [np.sin(radians), np.cos(radians)], rtol=1e-15)
    for wrong in radians.astype("f4"), radians.astype("i8"), radians[::2]:
        with pytest.raises(TypeError, match="contiguous array of float64"):
            call("sines_and_cosines", wrong, 2, *out)
    with pytest.raises(IndexError):
        call("sines_and_cosines", radians, 4, out[0])
