import re

import numpy as np
import pytest
from scattering.answers import (
    ball,
    box,
    cylinder,
    ellipsoid,
    fitted,
    percus_yevick,
    powder,
    spread_spheres,
)
from scipy import stats
from scipy.integrate import quad

from distpairs import DistpairsWarning, InputError, fit
from distpairs.scattering.fitting.sample import Sample
from distpairs.scattering.measured import measured_curve

pytestmark = pytest.mark.filterwarnings("error::distpairs.DistpairsWarning")

Q = np.linspace(0.008, 0.2, 80)
SPHERE = {"shape": "sphere:radius=36", "vary": "radius"}


def measurement(curve, error=0.02):
    """Scaled to a peak of 100, on a background of 0.1."""
    true = 100 * curve / curve.max() + 0.1
    sigma = error * true + 0.01
    return Q, true + np.random.default_rng(0).normal(0, sigma), sigma


def assert_recovered(result, truth):
    values, errors = fitted(result)
    for name, value in truth.items():
        assert abs(values[name] - value) < 3 * errors[name] < 0.3 * abs(value), name
    assert result.attributes["reduced_chi_squared"] < 1.4
    assert (result["sampling_noise"] < result["sigma"]).all()


def test_spheres_with_a_spread_are_fitted_back():
    curve = spread_spheres(Q, 40, 0.1)
    result = fit(measurement(curve), shape="sphere:radius=33", vary=["radius", "spread"])
    truth = {"sphere.radius": 40, "spread": 0.1, "scale": 100 / curve.max(), "background": 0.1}
    assert_recovered(result, truth)


@pytest.mark.parametrize("points", [None, 6000])
def test_a_cylinder_is_fitted_back(points):
    data = measurement(powder(lambda k: cylinder(k, 20, 120), Q))
    result = fit(
        data, shape="cylinder:radius=16,length=90", vary=["radius", "length"], points=points
    )
    assert_recovered(result, {"cylinder.radius": 20, "cylinder.length": 120})
    assert bool(result.timings["pairs"]) == bool(points)


@pytest.mark.parametrize(
    ("shape", "amplitude"),
    [
        ("ellipsoid:radius=20,radius_y=35,radius_z=60", lambda k: ellipsoid(k, 20, 35, 60)),
        ("box:width=30,depth=50,height=90", lambda k: box(k, 30, 50, 90)),
        (
            "cylinder:radius=20,length=80,contrast=-1,shells=[{thickness=5,contrast=2}]",
            lambda k: 2 * cylinder(k, 25, 90) - 3 * cylinder(k, 20, 80),
        ),
    ],
)
def test_closed_forms_are_averages_over_directions(shape, amplitude):
    curve = powder(amplitude, Q)
    result = fit((Q, curve, 0.01 * curve), shape=shape, scale=1, background=0)
    np.testing.assert_allclose(result["model"], curve, rtol=1e-5)


def test_shapes_with_no_closed_form_get_enough_points():
    curve = powder(lambda k: box(k, 40, 40, 90), Q)
    halves = [f"box:width=40,depth=40,height=45,position=[0,0,{z}]" for z in (0, 45)]
    result = fit(measurement(curve), shape=halves)
    assert_recovered(result, {"scale": 100 / curve.max()})
    assert result.attributes["points"] >= 4000


@pytest.mark.parametrize(
    ("distribution", "sizes"),
    [("gaussian", stats.norm(40, 8)), ("schulz", stats.gamma(25, scale=40 / 25))],
)
def test_other_spreads_are_about_the_mean_size(distribution, sizes):
    radii = np.arange(0.05, 120, 0.1)
    curve = ball(Q[:, None], radii) ** 2 @ sizes.pdf(radii) * 0.1
    options = {"shape": "sphere:radius=36", "vary": ["radius", "spread"]}
    values, _ = fitted(fit((Q, curve, 0.01 * curve), distribution=distribution, **options))
    found = [values[name] for name in ("sphere.radius", "spread", "scale")]
    assert found == pytest.approx([40, 0.2, 1], rel=1e-3)


@pytest.mark.parametrize(("radius", "vary"), [(40, []), (48, ["hard_radius"])])
def test_crowded_spheres_are_fitted_back(radius, vary):
    curve = ball(Q, 40) ** 2 * percus_yevick(Q, radius, 0.3)
    options = {"shape": "sphere:radius=36", "vary": ["radius", "volume_fraction", *vary]}
    values, _ = fitted(fit((Q, curve, 0.01 * curve + 1e-5 * curve.max()), **options))
    found = values["sphere.radius"], values["volume_fraction"], values.get("hard_radius", 40)
    assert found == pytest.approx((40, 0.3, radius), rel=1e-4)


def test_a_slit_is_the_mean_along_it():
    def sphere(u, q):
        return ball(np.hypot(q, u), 400) ** 2

    q, slit = np.geomspace(1e-3, 0.03, 12), np.full(12, -0.117)
    curve = np.array([quad(sphere, 0, 0.117, (k,), limit=200)[0] for k in q]) / 0.117
    result = fit((q, curve, 0.01 * curve, slit), shape="sphere:radius=400", scale=1, background=0)
    np.testing.assert_allclose(result["model"], curve, rtol=5e-4)


@pytest.mark.parametrize(
    ("name", "options", "radius", "chi_squared"),
    [
        ("latex_smeared.xml", {"entry": 2, "vary": ["radius", "spread"]}, (2305.6, 5.1), 1.237),
        ("1umSlitSmearSphere.ABS", {"vary": "radius"}, (4982.3, 0.8), 2.52),
    ],
)
def test_slit_smeared_spheres_agree_with_sasmodels(shared_data, name, options, radius, chi_squared):
    result = fit(shared_data / "curves" / name, shape=f"sphere:radius={0.8 * radius[0]}", **options)
    values, errors = fitted(result)
    assert values["sphere.radius"] == pytest.approx(radius[0], abs=radius[1] / 4)
    assert errors["sphere.radius"] == pytest.approx(radius[1], rel=0.05)
    assert result.attributes["reduced_chi_squared"] == pytest.approx(chi_squared, rel=0.01)


def test_the_resolution_brings_in_nothing_from_behind_the_beam_stop(shared_data):
    latex = shared_data / "curves" / "latex_smeared.xml"
    result = fit(latex, entry=1, shape="sphere:radius=2300", vary=["radius", "spread"])
    assert result.attributes["reduced_chi_squared"] < 0.5


def test_a_contrast_alone_is_fitted_with_one_count():
    curve = (ball(Q, 40) - 1.5 * ball(Q, 25)) ** 2
    shape = "sphere:radius=25,contrast=0,shells=[{thickness=15}]"
    result = fit(measurement(curve), shape=shape, vary="sphere.contrast", points=16_000)
    assert_recovered(result, {"sphere.contrast": -0.5})
    assert result.timings["pairs"] < 16_000**2 / 2


def test_a_position_is_fitted_back():
    curve = ball(Q, 15) ** 2 * (1 + np.sinc(Q * 60 / np.pi))
    shapes = ["sphere:radius=15", "sphere:radius=15,position=[0,0,52]"]
    result = fit(measurement(curve), shape=shapes, vary="sphere2.position.z")
    assert_recovered(result, {"sphere2.position.z": 60})


def test_smearing_spares_only_the_row_whose_dq_is_zero():
    dq = np.where(np.arange(len(Q)) == 43, 0, 0.006)  # in the sphere's first minimum
    z = np.linspace(-6, 6, 60)
    weights = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()
    nodes = np.abs(Q[:, None] + np.outer(dq, z))

    def sphere(q):
        return ball(np.maximum(q, 1e-9), 40) ** 2

    for spread, exact in ((0, sphere(nodes)), (0.3, spread_spheres(nodes, 40, 0.3))):
        sample = Sample(measured_curve([Q, Q, Q, dq], ""))
        found = sample(sphere, 80, 40, {"spread": spread})
        far = 8 * dq < Q  # from the beam stop, which cuts the Gaussian short
        np.testing.assert_allclose(found[far], (exact @ weights)[far], rtol=2e-3)
    result = fit((*measurement(sphere(nodes) @ weights), dq), **SPHERE)
    assert_recovered(result, {"sphere.radius": 40})


def test_chi_squared_is_smooth_far_below_a_bin():
    data, radii = measurement(ball(Q, 40) ** 2), np.linspace(39.9, 40.1, 9)
    results = [fit(data, shape=f"sphere:radius={r}", points=16_000, bin_width=0.1) for r in radii]
    chi_squared = [np.sum(result["residuals"] ** 2) for result in results]
    parabola = np.polyval(np.polyfit(radii - 40, chi_squared, 2), radii - 40)
    assert np.abs(chi_squared - parabola).max() < 0.05 < 1 < np.ptp(chi_squared)


@pytest.mark.parametrize(
    ("smearing", "core", "shell"),
    [("none", (41.07, 0.58), (20.60, 0.99)), ("dq", (42.03, 0.62), (19.39, 1.1))],
)
def test_apoferritin_agrees_with_sasmodels(shared_data, smearing, core, shell):
    result = fit(
        shared_data / "curves" / "apoferritin.txt",
        shape="sphere:radius=35,contrast=0,shells=[{thickness=25}]",
        vary={"radius": (20, 60), "thickness": None},
        q_range=(0.02, 0.25),
        smearing=smearing,
    )
    values, errors = fitted(result)
    for name, (value, error) in (("sphere.radius", core), ("shell.thickness", shell)):
        assert abs(values[name] - value) < error
        assert errors[name] == pytest.approx(error, rel=0.2)
    assert result.attributes["reduced_chi_squared"] < 1.35


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": 200}, "sampling noise of 200 points"),
        ({"points": 200}, "noise moves .* over its uncertainty"),
        ({"vary": []}, "does not describe the data"),
        ({"vary": "radius=30:38"}, "sphere.radius ended at its bound, 38"),
        ({"vary": ["radius", "contrast"]}, "do not settle sphere.contrast, scale"),
    ],
)
def test_doubts_are_reported(options, message):
    with pytest.warns(DistpairsWarning) as caught:
        fit(measurement(ball(Q, 40) ** 2, error=0.05), **SPHERE | {"points": 4000} | options)
    assert any(re.search(message, str(warning.message)) for warning in caught)


def test_rows_that_cannot_be_weighed_are_reported():
    q, intensity, sigma = measurement(ball(Q, 40) ** 2, error=0.05)
    sigma[3], intensity[5] = 0, np.nan
    with pytest.warns(DistpairsWarning, match="left out 2 rows"):
        assert len(fit((q, intensity, sigma), **SPHERE)["q"]) == len(q) - 2
    with pytest.warns(DistpairsWarning, match="no σ|noise moves") as caught:
        values, _ = fitted(fit((Q[:35], ball(Q[:35], 40) ** 2), **SPHERE))
    assert "1% of I" in str(caught[0].message)
    assert values["sphere.radius"] == pytest.approx(40, rel=0.002)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": []}, "no model to fit"),
        ({"vary": "length"}, "must be one of sphere.contrast, sphere.radius, spread"),
        ({"vary": "radius=40:50"}, "starts at 36"),
        ({"vary": "radius=40"}, "LOW:HIGH"),
        ({"hold": "radius=40"}, "both varied and held"),
        ({"hold": "spread=wide"}, "expected spread=VALUE"),
        ({"hard_radius": 50}, "needs a volume_fraction"),
        ({"solvent": "water"}, "solvent does not apply to shapes"),
        ({"r_range": [1, 20]}, "give a --model"),
        ({"q_range": [1, 2]}, "holds no rows"),
        ({"q_range": [0, 0.011]}, "2 rows are too few for 3 parameters"),
        ({"shape": "sphere:radius=9,contrast=0"}, "every contrast is 0"),
    ],
)
def test_bad_fits_are_named(options, message):
    with pytest.raises(InputError, match=message):
        fit(measurement(ball(Q, 40) ** 2), **SPHERE | options)


@pytest.mark.parametrize(("start", "points"), [(12, None), (150, None), (110, 4000)])
def test_a_far_start_finds_the_true_hollow(start, points):
    rows = [column[Q > 0.03] for column in measurement(ball(Q, 40) ** 2)]
    result = fit(rows, shape=f"sphere:radius={start}", vary="radius", points=points)
    assert next(fitted(result))["sphere.radius"] == pytest.approx(40, rel=0.01)


def test_a_curve_with_no_sigma_is_weighed_by_its_own_scatter():
    q = np.linspace(0.01, 0.3, 300)
    true = (ball(q, 50) / ball(q[0], 50)) ** 2 + 0.002
    noisy = np.random.default_rng(0).normal(true, 0.01 * true + 0.001)
    with pytest.warns(DistpairsWarning, match="has no σ"):
        result = fit((q, noisy), shape="sphere:radius=45", vary="radius")
    assert next(fitted(result))["background"] == pytest.approx(0.002, rel=0.1)
    assert np.median(result["sigma"]) == pytest.approx(0.001, rel=0.4)


def test_a_curve_in_nanometres_does_not_shrink_a_shape():
    q, intensity, sigma = measurement(ball(Q, 40) ** 2)
    with pytest.raises(InputError, match="give --q-unit 1/nm"):
        fit((10 * q, intensity, sigma), shape="sphere:radius=36", vary="radius")
