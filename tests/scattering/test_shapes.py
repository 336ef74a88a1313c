import tomllib

import numpy as np
import pytest
from scattering.answers import ball, box, cylinder, ellipsoid, powder

from distpairs import InputError, scatter
from distpairs.base.kernels import shipped

Q = np.linspace(0.005, 0.4, 80)
SHELL = "contrast=-1,shells=[{thickness=6,contrast=2}]"


def layered(amplitude, sizes, growth):
    return lambda k: 2 * amplitude(k, *np.add(sizes, growth)) - 3 * amplitude(k, *sizes)


def turned_rod_beside_ball(k):
    # Turning by 90° about x and then about z takes the rod's axis from z to x.
    rod = cylinder(k[..., [1, 2, 0]], 8, 50) * np.exp(1j * k[..., 0] * 30)
    return rod - 2 * ellipsoid(k, 12, 12, 12)


CLOSED_FORMS = {
    "sphere:radius=30": lambda k: ellipsoid(k, 30, 30, 30),
    "ellipsoid:radius=15,radius_z=40": lambda k: ellipsoid(k, 15, 15, 40),
    "cylinder:radius=12,length=70": lambda k: cylinder(k, 12, 70),
    "box:width=20,depth=30,height=50": lambda k: box(k, 20, 30, 50),
    f"sphere:radius=24,{SHELL}": layered(ellipsoid, (24, 24, 24), 6),
    f"ellipsoid:radius=9,radius_y=15,radius_z=30,{SHELL}": layered(ellipsoid, (9, 15, 30), 6),
    f"cylinder:radius=10,length=50,{SHELL}": layered(cylinder, (10, 50), (6, 12)),
    f"box:width=10,depth=20,height=40,{SHELL}": layered(box, (10, 20, 40), 12),
    "sphere:radius=12,contrast=-2 cylinder:radius=8,length=50,rotation=[90,0,90],"
    "position=[30,0,0]": turned_rod_beside_ball,
}


def assert_within_noise(result, exact):
    """Eight samples give the deviations the tails of Student's t."""
    deviations = (result["intensity"] - exact) / (result["sampling_noise"] + 1e-4 * exact)
    assert np.sqrt(np.mean(deviations**2)) < 2
    assert np.abs(deviations).max() < 5


@pytest.mark.parametrize("shapes", CLOSED_FORMS)
def test_shapes_match_their_closed_forms_within_the_noise_that_is_reported(shapes):
    result, exact = (
        scatter(shape=shapes.split(), points=12_000, q=Q),
        powder(CLOSED_FORMS[shapes], Q),
    )
    assert_within_noise(result, exact)
    assert result["sampling_noise"].max() < 0.005 * exact.max()


@pytest.mark.parametrize("sampling", ["sobol", "random"])
def test_the_reported_noise_is_the_scatter_between_seeds(sampling):
    options = {"shape": "sphere:radius=30", "points": 1600, "q": Q[1:], "sampling": sampling}
    results = [scatter(seed=seed, **options) for seed in range(24)]
    errors = np.array([one["intensity"] - ball(Q[1:], 30) ** 2 for one in results])
    reported = np.sqrt(np.mean([one["sampling_noise"] ** 2 for one in results], axis=0))
    assert 0.55 < np.median(np.sqrt(np.mean(errors**2, axis=0)) / reported) < 1.2
    assert np.median(np.abs(errors.mean(axis=0)) / reported) < 0.4  # no bias


def test_sobol_points_are_quieter_than_random_ones_and_seeds_repeat():
    options = {"shape": "cylinder:radius=12,length=70", "points": 8000, "q": Q}
    sobol, random = (scatter(sampling=sampling, **options) for sampling in ("sobol", "random"))
    assert sobol["sampling_noise"].max() < random["sampling_noise"].max() / 5
    assert np.array_equal(scatter(**options)["intensity"], sobol["intensity"])
    assert not np.array_equal(scatter(seed=1, **options)["intensity"], sobol["intensity"])


def test_a_later_shape_can_replace_an_earlier_one():
    shapes = ["sphere:radius=30,contrast=1", "sphere:radius=20,contrast=-0.5"]
    result = scatter(shape=shapes, overlap="replace", points=12_000, q=Q)
    assert_within_noise(result, (ball(Q, 30) - 1.5 * ball(Q, 20)) ** 2)


def test_many_beads_of_one_name():
    radii, places = np.linspace(4, 6, 20), 5.0 * np.arange(20)
    beads = [
        {"kind": "sphere", "name": "bead", "radius": radius, "position": [0, 0, z]}
        for radius, z in zip(radii, places, strict=True)
    ]
    amplitudes = ball(Q[:, None], radii)
    apart = np.sinc(Q[:, None, None] * np.abs(places - places[:, None]) / np.pi)
    exact = np.einsum("qa,qb,qab->q", amplitudes, amplitudes, apart)
    assert_within_noise(scatter(shape=beads, points=6000, q=Q), exact)


def test_new_contrasts_need_no_recount():
    first = scatter(shape=f"sphere:radius=24,{SHELL}", points=12_000, q=Q)
    hollow = scatter(first, contrasts={"sphere": 0, "shell": 1})
    exact = (ball(Q, 30) - ball(Q, 24)) ** 2
    assert hollow.timings["pairs"] == 0
    np.testing.assert_allclose(hollow["exact"], exact, rtol=1e-9)
    assert_within_noise(hollow, exact)
    gyration = np.sqrt(0.6 * (30**5 - 24**5) / (30**3 - 24**3))
    assert hollow.attributes["radius_of_gyration"] == pytest.approx(gyration, rel=1e-3)


def core_shell_errors(points, seed):
    """Of the shipped job, as shares of the exact curve's peak."""
    job = tomllib.loads((shipped("configs") / "core-shell.toml").read_text())
    del job["kind"], job["output"]
    result = scatter(**job | {"points": points, "seed": seed})
    exact = (0.07 * ball(result["q"], 108) - 0.15 * ball(result["q"], 54)) ** 2
    return (result["intensity"] - exact) / exact.max()


def test_the_core_shell_job_at_200_000_points_is_within_2_percent_of_the_peak():
    assert np.abs(core_shell_errors(200_000, seed=0)).max() < 0.02


def test_the_core_shell_error_falls_with_more_points():
    # benchmarks/scatter.py compares 20,000 points with 200,000, which takes minutes.
    few, many = ([core_shell_errors(n, seed) for seed in range(8)] for n in (2000, 20_000))
    assert np.sqrt(np.mean(np.square(many))) < np.sqrt(np.mean(np.square(few))) / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "there is no model"),
        ({"shape": "torus:radius=3"}, "sphere, ellipsoid, cylinder, box"),
        ({"shape": "sphere:20"}, "KIND:KEY=VALUE"),
        ({"shape": "sphere:radius=-1"}, "radius: should be greater than 0"),
        ({"shape": "sphere:raduis=1"}, "did you mean radius"),
        ({"shape": "cylinder:radius=1"}, "length is required"),
        ({"shape": "sphere:radius=1", "contrasts": "core=1"}, "model has only sphere"),
        ({"shape": "sphere:radius=1e6", "q": [1e6]}, "a curve to q = 1e.06.*needs"),
        ({"shape": "sphere:radius=1", "box": 9}, "box does not apply to a model of shapes"),
        ({"shape": 'sphere:radius=1,contrast=2,name=a,shells={thickness=1,name="a"}'}, "one con"),
    ],
)
def test_bad_shapes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        scatter(**options)
