import numpy as np
from fdtd.yee_reference import simulate

from distpairs.backends.discovery import bind_device
from distpairs.companions.fdtd.fields import Medium, Taps, evolve, open_fields

SCHEMES = [(False, 0), (True, 0), (False, 5), (True, 5)]  # TE, and the absorber


def rough_case(te, absorber, shape, steps):
    """A random map with specks of metal, driven all over, so that every seam carries a signal."""
    rng = np.random.default_rng(8)
    permittivity = rng.uniform(1, 4, shape).astype(np.float32)
    permittivity[rng.random(shape) < 0.02] = np.inf
    medium = Medium.of(permittivity, te, absorber, 0.7)
    free = np.argwhere(np.isfinite(permittivity))
    cells = (free[np.linspace(0, len(free) - 1, 59).astype(int)] + medium.margin).astype(np.int32)
    drive = rng.normal(size=(steps, len(cells))).astype(np.float32)
    drive[steps // 3 :] = 0
    return medium, Taps(cells, drive)


def check_against_numpy(world, devices, te, absorber, shape, steps=61, threads=None):
    medium, taps = rough_case(te, absorber, shape, steps)
    device = bind_device(world, devices, threads, None)
    history = evolve(open_fields(world, device, medium, taps), 25, lambda done: None)
    if world.rank == 0:
        traces, glow, energy = simulate(medium, taps)
        np.testing.assert_allclose(history.traces, traces, atol=2e-5)
        np.testing.assert_allclose(history.glow, glow, rtol=1e-4, atol=1e-5)
        if not (te and absorber):  # where the two forms of TE's energy are not the same sum
            np.testing.assert_allclose(history.energy, energy[history.energy_steps - 1], rtol=1e-5)
    return history
