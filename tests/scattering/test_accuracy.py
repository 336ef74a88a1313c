import numpy as np
import pytest
from scattering.answers import direct_sum, gold_sphere

from distpairs import Atoms, DistpairsWarning, InputError, scatter

Q = np.linspace(0.05, 25, 500)


def unit_curve(positions, q, occupancies=None, **options):
    return scatter(Atoms(positions, "Au", occupancies), q=q, radiation="none", **options)


@pytest.mark.parametrize("jitter", [0, 0.002, 0.01, 0.1])
def test_gold_spheres_match_the_direct_sum_by_default(jitter):
    positions = gold_sphere(20, jitter)
    assert 1900 < len(positions) < 2100
    result = unit_curve(positions, Q)
    # The direct sum is slow, so it is taken at the deepest minima and at a spread of other q.
    chosen = np.r_[np.argsort(result["intensity"])[:12], 0:500:31, 499]
    exact = direct_sum(positions, Q[chosen])
    error = np.abs(result["intensity"][chosen] - exact)
    assert (error <= 1e-3 * exact).all()
    assert (error <= result["error_bound"][chosen]).all()
    assert (result["intensity"] > 0).all()


@pytest.mark.parametrize("jitter", [0, 1e-4, 0.002, 0.05])
@pytest.mark.parametrize("accuracy", [1e-2, 1e-4, 1e-6])
def test_the_accuracy_asked_for_is_reached_at_every_q(jitter, accuracy):
    positions = gold_sphere(9, jitter)
    result = unit_curve(positions, Q, accuracy=accuracy)
    np.testing.assert_allclose(result["intensity"], direct_sum(positions, Q), rtol=accuracy)


@pytest.mark.filterwarnings("ignore:with bins of")
@pytest.mark.parametrize("precision", ["exact", "single"])
@pytest.mark.parametrize("bin_distance", ["mean", "centre"])
@pytest.mark.parametrize("width", [1e-3, 0.03, 1.0])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_bound_holds_however_coarse_the_bins(width, bin_distance, precision, weighted):
    positions, q = gold_sphere(7, 0.003), np.linspace(0, 25, 101)
    occupancies = np.random.default_rng(1).uniform(0.1, 1, len(positions)) if weighted else None
    result = unit_curve(
        positions, q, occupancies, bin_width=width, bin_distance=bin_distance, precision=precision
    )
    error = np.abs(result["intensity"] - direct_sum(positions, q, occupancies))
    assert (error <= result["error_bound"]).all()


@pytest.mark.filterwarnings("ignore:with bins of")
def test_the_bound_is_nearly_reached_by_the_worst_model():
    # Two distances at the two ends of one bin: the largest variance that a bin can hold.
    positions, q = [[0, 0, 0], [10.001, 0, 0], [-10.099, 0, 0]], np.linspace(1, 3, 200)
    result = unit_curve(positions, q, bin_width=0.1)
    share = np.abs(result["intensity"] - direct_sum(np.array(positions), q)) / result["error_bound"]
    assert 0.85 < share.max() <= 1


def test_many_occupancies_and_bin_centres_are_refined_to_the_accuracy():
    positions = gold_sphere(8, 0.001)
    occupancies = np.random.default_rng(2).uniform(0.1, 1, len(positions))
    exact = direct_sum(positions, Q, occupancies)
    for bin_distance in ("mean", "centre"):
        result = unit_curve(positions, Q, occupancies, bin_distance=bin_distance)
        np.testing.assert_allclose(result["intensity"], exact, rtol=1e-3)


def test_a_value_does_not_depend_on_the_highest_q():
    positions = gold_sphere(12, 0.05)
    short, long = (unit_curve(positions, [0.5, last])["intensity"][0] for last in (1, 25))
    assert short == pytest.approx(long, rel=1e-3)


def test_bins_too_coarse_for_the_accuracy_are_reported():
    with pytest.warns(DistpairsWarning, match="with bins of 0.05 Å.*finer --bin-width"):
        result = unit_curve(gold_sphere(9, 0.01), Q, bin_width=0.05)
    assert result.attributes["estimated_error"] > 1e-3
    assert (result["intensity"] >= 0).all()


def test_too_many_bins_are_refused():
    with pytest.raises(InputError, match="too many"):
        unit_curve(gold_sphere(9), Q, bin_width=1e-7)
