import re

import numpy as np
import pytest
from scattering.answers import ball, cylinder, powder, spread_spheres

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


def fitted(result):
    names, values, errors = (
        result[f"parameters/{k}"] for k in ("names", "values", "uncertainties")
    )
    return dict(zip(names, values, strict=True)), dict(zip(names, errors, strict=True))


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


def test_a_cylinder_is_fitted_back():
    curve = powder(lambda k: cylinder(k, 20, 120), Q)
    result = fit(
        measurement(curve), shape="cylinder:radius=16,length=90", vary=["radius", "length"]
    )
    assert_recovered(result, {"cylinder.radius": 20, "cylinder.length": 120})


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
        sample = Sample(measured_curve([Q, Q, Q, dq], ""), whole_tails=True)
        found = sample(sphere, 80, 40, {"spread": spread})
        np.testing.assert_allclose(found, exact @ weights, rtol=2e-3)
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
        ({"q_range": [1, 2]}, "holds no rows"),
        ({"q_range": [0, 0.011]}, "2 rows are too few for 3 parameters"),
        ({"shape": "sphere:radius=9,contrast=0"}, "every contrast is 0"),
    ],
)
def test_bad_fits_are_named(options, message):
    with pytest.raises(InputError, match=message):
        fit(measurement(ball(Q, 40) ** 2), **SPHERE | options)
