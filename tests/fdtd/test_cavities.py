"""The physics, against closed forms."""

import numpy as np
import pytest
from scipy import optimize, special

from distpairs import DistpairsWarning, fdtd

BESSEL = {
    "tm": np.array([2.404826, 3.831706, 5.135622, 5.520078]),
    "te": np.array([1.841184, 3.054237, 3.831706, 4.201189]),
}


@pytest.mark.filterwarnings("error::distpairs.DistpairsWarning")
@pytest.mark.parametrize("polarization", BESSEL)
def test_a_disc_rings_at_the_bessel_zeros_and_keeps_its_energy(polarization):
    errors = []
    for radius in (32, 64, 128):
        result = fdtd(radius=radius, polarization=polarization, devices="cpu", threads=1)
        found = result["frequencies"]
        errors.append(abs(2 * np.pi * radius * found[:4] / BESSEL[polarization] - 1).max())
        assert (found[1:] / found[:-1] > 1.005).all()
        free = result["energy"][result["energy_steps"] >= result.attributes["sources_off"]]
        assert len(free) > 100
        assert np.ptp(free) < 2e-6 * free[0]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.003


@pytest.mark.parametrize(
    ("polarization", "sides", "orders"),
    [("tm", (25, 17), [(1, 1), (2, 1), (1, 2)]), ("te", (24, 16), [(1, 0), (0, 1), (1, 1)])],
)
def test_a_filled_box_follows_the_dispersion_of_the_grid(device, polarization, sides, orders):
    """TM's walls are the nodes beyond the map, and TE's are the faces of its last cells."""
    box = np.full((16, 24), 2.25)
    settings = {"absorber": 0, "time_step": 1, "steps": 3000, "frequency": 0.025}
    result = fdtd(permittivity=box, polarization=polarization, devices=device, **settings)
    sines = np.linalg.norm(np.sin(np.pi * np.array(orders) / sides / 2), axis=1)
    np.testing.assert_allclose(result["frequencies"][:3], np.arcsin(sines / 1.5) / np.pi, rtol=1e-4)


@pytest.mark.parametrize("polarization", BESSEL)
def test_absorbing_walls_stand_in_for_open_space(polarization):
    def probe(side):
        places = {"source": (0, 0), "probes": [(15, 9)], "frequency": 0.05, "bandwidth": 0.015}
        vacuum = np.ones((side, side))
        with pytest.warns(DistpairsWarning, match="too few"):
            return fdtd(permittivity=vacuum, polarization=polarization, steps=400, **places)

    small, far = probe(41), probe(321)
    assert abs(small["probes"] - far["probes"]).max() < 1e-4 * abs(far["probes"]).max()
    assert small["energy"][-1] < 1e-5 * far["energy"][-1]


@pytest.mark.parametrize("polarization", BESSEL)
def test_whispering_gallery_of_a_dielectric_disc(polarization):
    radius, index, order = 40, 3, 5
    contrast = index if polarization == "tm" else 1 / index

    def mismatch(x):
        inside = contrast * special.jvp(order, index * x) * special.hankel1(order, x)
        return inside - special.jv(order, index * x) * special.h1vp(order, x)

    root = optimize.newton(mismatch, 2.5 + 0j if polarization == "tm" else 2.8 + 0j)
    expected = root.real / (2 * np.pi * radius)
    disc = np.where(np.hypot(*np.mgrid[-60:61, -60:61]) < radius, index**2, 1)
    places = {"source": (31, 5), "probes": [(-30, 7), (12, 29)], "steps": 30000}
    pulse = {"frequency": expected, "bandwidth": expected / 15}
    result = fdtd(permittivity=disc, polarization=polarization, devices="cpu", **places, **pulse)
    assert abs(result["frequencies"] / expected - 1).min() < 0.01


@pytest.mark.parametrize(
    ("cavity", "cause"),
    [
        ({"radius": 11}, "radius of 11 cells is coarse"),
        ({"radius": 16, "frequency": 0.125}, "only 8 cells"),
        ({"permittivity": np.eye(20) * 16, "frequency": 0.05}, "only 5 cells"),
    ],
)
def test_a_coarse_grid_draws_a_warning(cavity, cause):
    with pytest.warns(DistpairsWarning, match=cause):
        fdtd(steps=1000, devices="cpu", **cavity)


def test_a_continuous_source_sets_the_frequency():
    vacuum = np.ones((30, 30))
    result = fdtd(permittivity=vacuum, waveform="continuous", frequency=0.06, steps=4000)
    np.testing.assert_allclose(result["frequencies"], [0.06], rtol=1e-5)
    assert result.attributes["sources_off"] is None


def test_sources_add_up_even_in_one_cell():
    sources = [
        {"at": (3, 4), "frequency": 0.03},
        {"at": (3, 4), "waveform": "continuous", "amplitude": -2},
        {"at": (-5, 0)},
    ]
    disc = {"radius": 16, "steps": 1200, "probes": [(3, 4), (0, -7)]}
    apart = sum(fdtd(sources=[source], **disc)["probes"] for source in sources)
    together = fdtd(sources=sources, **disc)["probes"]
    np.testing.assert_allclose(together, apart, atol=1e-4 * abs(apart).max())


def test_the_picture_is_of_h_squared():
    result = fdtd(radius=16, polarization="te", probes=[(4, -3)], steps=40000)
    squares = (result["probes"][:-1, 0].astype(float) ** 2).sum()
    assert result["h_squared"][15 - 3, 15 + 4] == pytest.approx(squares, rel=1e-4)
