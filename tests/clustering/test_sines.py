import hashlib
from fractions import Fraction
from math import factorial

import numpy as np

from distpairs.base.kernels import instruction_sets
from distpairs.catalogues.coordinates import sin_cos


def test_they_are_right_to_the_last_bit_or_two():
    angles = [*np.random.default_rng(0).uniform(-13, 13, 40), *np.arange(-8, 9) * (np.pi / 2), 1e-9]
    for angle, *found in zip(angles, *sin_cos(angles), strict=True):
        terms = [Fraction(angle) ** k / factorial(k) * (-1) ** (k // 2) for k in range(90)]
        exact = np.array([sum(terms[1::2]), sum(terms[::2])], float)
        assert (abs(found - exact) <= 2 * np.spacing(abs(exact))).all()
    many = np.random.default_rng(1).uniform(-1e5, 1e5, 100_000)
    np.testing.assert_allclose(sin_cos(many), [np.sin(many), np.cos(many)], rtol=0, atol=2.3e-16)
    assert np.isnan(sin_cos([np.nan])).all()


def test_every_machine_makes_the_same_bits(monkeypatch):
    """Checkpoints hash the points that these bits make, so a change is a change of format."""
    for name in instruction_sets():
        monkeypatch.setenv("DISTPAIRS_SIMD", name)
        values = np.array(sin_cos(np.arange(-5000, 5000) / 397), "<f8")
        assert hashlib.sha256(values).hexdigest()[:16] == "2af310612c36cbb0"
