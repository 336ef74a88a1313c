"""Values from Python: astropy's units are converted or refused, and no label may be missing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import distpairs
from distpairs import Atoms, InputError, PairCounter, count_pairs

u = pytest.importorskip("astropy.units")
tables = pytest.importorskip("astropy.table")

LINE = np.array([[0.0, 0, 0], [1, 0, 0], [3, 0, 0], [9, 0, 0]])  # in a box of 10: 1, 1, 2, 2, 3, 4
EDGES, COUNTS = np.array([0.5, 1.5, 3.5, 4.5]), [2, 3, 1]
IN_KPC = {"edges": 1000 * EDGES * u.kpc, "box": 10_000 * u.kpc}


@pytest.mark.parametrize(
    "points", [LINE * u.Mpc, list(LINE * u.Mpc), tables.Column(LINE, unit="Mpc")], ids=type
)
def test_lengths_are_converted_to_the_unit_of_the_points(points):
    pairs = count_pairs(points, **IN_KPC, weights=np.full(4, 2) * u.kg)
    assert pairs.counts.tolist() == COUNTS
    assert_allclose(pairs.edges, EDGES)
    assert_array_equal(pairs.weighted, 4 * pairs.counts)
    assert count_pairs(points, edges=EDGES, box=10).counts.tolist() == COUNTS


def test_live_counts():
    live = distpairs.LiveCounts(LINE * u.Mpc, **IN_KPC)
    live.move(3, [9000, 0, 0] * u.kpc)
    assert live.counts.tolist() == COUNTS


def test_rdf():
    frames = (LINE / 10 * u.nm for _ in range(2))
    result = distpairs.rdf(frames, bins=100 * EDGES * u.pm, box=1 * u.nm)
    assert result["counts"][0, 0].tolist() == [2 * count for count in COUNTS]


def test_a_second_set_and_a_second_axis():
    sides = [1e4 * u.kpc, 10 * u.Mpc, 1e7 * u.pc]
    with PairCounter(LINE * u.Mpc, box=sides) as counter:
        other, pi_edges = (1000 * LINE + [0, 0, 750]) * u.kpc, [0, 500, 1000] * u.kpc
        pairs = counter.count(other, edges=IN_KPC["edges"], pi_edges=pi_edges)
    assert pairs.counts.tolist() == [[0, 2 * count] for count in COUNTS]


@pytest.mark.parametrize(
    ("points", "given", "cause"),
    [
        (LINE, {"edges": EDGES * u.kpc}, "edges is in kpc, but there is no unit"),
        (LINE, {"edges": EDGES, "box": 10 * u.kpc}, "box is in kpc"),
        (LINE, {"edges": EDGES, "other": LINE * u.kpc}, "other is in kpc"),
        (LINE * u.Mpc, {"edges": EDGES * u.deg}, "deg, which cannot be converted to Mpc"),
        (LINE * u.Mpc, {"edges": EDGES, "mu_edges": [0, 1] * u.deg}, "mu_edges is in deg"),
    ],
)
def test_what_cannot_be_converted_is_refused(points, given, cause):
    with pytest.raises(InputError, match=cause):
        count_pairs(points, **given)


@pytest.mark.filterwarnings("ignore::distpairs.DistpairsWarning")
def test_xi():
    lengths = {"bins": IN_KPC["edges"], "box": IN_KPC["box"]}
    columns = tuple(LINE.T * u.Mpc)
    for data in (LINE * u.Mpc, columns, tables.QTable(columns, names=list("XYZ"))):
        assert distpairs.xi(data, **lengths)["dd"].tolist() == COUNTS
    for name, value in lengths.items():
        with pytest.raises(InputError, match=f"{name} is in kpc"):
            distpairs.xi(LINE, **{"bins": EDGES, "box": 10, name: value})


@pytest.mark.filterwarnings("ignore::distpairs.DistpairsWarning")
@pytest.mark.parametrize(
    ("own", "options", "unit"),
    [("arcmin", {}, "arcmin"), ("arcmin", {"units": "arcsec"}, "arcsec"), ("mrad", {}, "deg")],
)
def test_wtheta(own, options, unit):
    sky = (LINE[:, 0] * u.deg).to("hourangle"), np.zeros(4) * u.mas
    result = distpairs.wtheta(sky, sky, bins=(EDGES * u.deg).to(own), **options)
    assert (result["dd"].tolist(), result.units["edges"]) == ([1, 2, 0], unit)
    assert_allclose(result["edges"], (EDGES * u.deg).to_value(unit))


def test_scattering():
    pytest.importorskip("periodictable")
    pair = Atoms([[0, 0, 0], [0.25, 0, 0]] * u.nm, "C", [50, 50] * u.percent)
    result = distpairs.scatter(pair, q=[5, 10] / u.nm, radiation="none", bin_width=0.1 * u.pm)
    assert_allclose(result["q"], [0.5, 1])
    assert_allclose(result["intensity"], (1 + np.sinc(2.5 * result["q"] / np.pi)) / 2, rtol=1e-6)
    assert_allclose(Atoms(LINE, "C", box=2 * u.nm).box, 20)
    with pytest.raises(InputError, match="q is in nm, which cannot"):
        distpairs.scatter(pair, q=[5, 10] * u.nm)


@pytest.mark.filterwarnings("ignore::distpairs.DistpairsWarning")
def test_a_curve():
    q, intensity = np.linspace(0.1, 1, 10), np.linspace(9, 1, 10)
    curve = q / u.nm, intensity / u.cm, intensity / u.m
    result = distpairs.fit(curve, shape="sphere:radius=20", points=100, q_range=[0.15, 2] / u.nm)
    assert_allclose(result["q"], q[1:] / 10)
    assert_allclose(result["sigma"], intensity[1:] / 100)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([1, 2, np.nan, 1], object),
        np.array(["a", "b", np.nan, "a"], object),
        ["a", "b", float("nan"), "a"],
        ["a", "b", None, "a"],
        np.array(["2020", "2021", "NaT", "2020"], "datetime64[Y]"),
    ],
)
def test_a_missing_label_is_refused(labels):
    with pytest.raises(InputError, match=r"row 2 \(from 0\) is NaN or None"):
        count_pairs(LINE, edges=EDGES, labels=labels)
