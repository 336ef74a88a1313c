"""Regions made by k-means, and what a run takes from an earlier one."""

from pathlib import Path

import numpy as np
import pytest
from clustering.catalogues import EDGES, field, rows
from clustering.surveys import joined
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

from distpairs import DistpairsWarning, InputError, read_result, wtheta, xi
from distpairs.base.kernels import instruction_sets
from distpairs.catalogues.regions import even_parts, nearest_centres
from distpairs.mpi.team import Team

DATA, NEW_DATA, RANDOMS = field(300, 1), field(250, 2), field(900, 3)
OPTIONS = {"bins": EDGES, "weights": "w", "jackknife": 6}


def nearest(table, centres):
    ra, dec = np.radians([table["ra"], table["dec"]])
    xyz = np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    return np.linalg.norm(xyz[:, None] - centres, axis=2).argmin(axis=1)


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    path = tmp_path_factory.mktemp("earlier") / "w.h5"
    wtheta(DATA, RANDOMS, output=path, **OPTIONS)
    return path


@pytest.mark.parametrize("instruction_set", instruction_sets())
@pytest.mark.parametrize("ordered", [False, True])
def test_nearest_centres(monkeypatch, instruction_set, ordered):
    monkeypatch.setenv("DISTPAIRS_SIMD", instruction_set)
    points, centres = np.split(np.random.default_rng(0).random((40_050, 3)), [40_033])
    if ordered:  # most centres are then dismissed, and a lattice has ties
        points, centres = even_parts(np.rint(points * 12), 200)[0], np.rint(centres * 12)
    expected = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
    with Team(2) as threads:
        assert_array_equal(nearest_centres(points, centres, threads), expected)


@pytest.mark.parametrize("instruction_set", instruction_sets())
@pytest.mark.parametrize("shape", ["even", "lattice", "uneven", "one place"])
def test_nearest_of_many_centres(monkeypatch, instruction_set, shape):
    monkeypatch.setenv("DISTPAIRS_SIMD", instruction_set)
    even = np.random.default_rng(1).random((5000, 3))
    shapes = {"even": even, "lattice": np.rint(even * 9), "uneven": even**30, "one place": 0 * even}
    points, centres = np.split(shapes[shape], [4400])
    x, y, z = (np.square(points[:, k, None] - centres[:, k]) for k in range(3))
    with Team(1) as threads:
        assert_array_equal(nearest_centres(points, centres, threads), (x + y + z).argmin(axis=1))


@pytest.mark.filterwarnings("ignore::distpairs.DistpairsWarning")
def test_thirty_thousand_regions():
    points = np.random.default_rng(0).random((60_000, 3))
    result = xi(points, box=1, bins=[0.005, 0.01], jackknife=30_000)
    assert_array_equal(result["dd"], xi(points, box=1, bins=[0.005, 0.01])["dd"])
    sizes = np.bincount(KDTree(result["jackknife/centres"]).query(points)[1], minlength=30_000)
    assert_array_equal(result["by_region/dd/normalisation"][0], sizes * (sizes - 1) / 2)
    assert sizes.var() < 1.2 * sizes.mean()  # hardly more than equal regions would give


@pytest.mark.parametrize(("size", "parts"), [(7, 7), (1000, 2), (1003, 37)])
@pytest.mark.parametrize("values", [1, 3, 10**9])
def test_even_parts_are_equally_full_boxes_that_do_not_overlap(size, parts, values):
    points = np.random.default_rng(0).integers(values, size=(size, 3)).astype(float)
    ordered, labels = even_parts(points, parts)
    assert sorted(ordered.tolist()) == sorted(points.tolist())
    assert np.ptp(np.bincount(labels, minlength=parts)) <= 1
    low, high = (
        np.array([f(ordered[labels == k], 0) for k in range(parts)]) for f in (np.min, np.max)
    )
    apart = (high[:, None] <= low).any(axis=2)
    assert apart[np.triu_indices(parts, 1)].all()


def test_data_and_randoms_share_the_regions():
    made = wtheta(DATA, RANDOMS, **OPTIONS)
    data, randoms = (t | {"k": nearest(t, made["jackknife/centres"])} for t in (DATA, RANDOMS))
    given = wtheta(data, randoms, bins=EDGES, weights="w", regions="k")
    assert_allclose(made["jackknife/samples"], given["jackknife/samples"], atol=1e-12)


def test_regions_are_even_and_follow_the_seed_alone():
    randoms = field(60_000, 4)
    first, same, reseeded = (
        wtheta(data, randoms, bins=[0.1, 0.2], jackknife=37, seed=seed, threads=threads)
        for data, seed, threads in ((DATA, 0, 1), (NEW_DATA, 0, 2), (DATA, 1, 1))
    )
    assert_array_equal(first["jackknife/centres"], same["jackknife/centres"])
    assert not np.array_equal(first["jackknife/centres"], reseeded["jackknife/centres"])
    sizes = np.bincount(nearest(randoms, first["jackknife/centres"]))
    assert sizes.std() < 0.12 * sizes.mean()


@pytest.mark.parametrize("count", [16, 64])
def test_no_region_is_lost_in_the_gap_between_two_caps(count):
    caps = joined([field(12_000, 4), field(12_100, 5, ra=(170, 180))])
    result = wtheta(rows(caps, slice(None, None, 20)), caps, bins=[0.1, 0.2], jackknife=count)
    sizes = np.bincount(nearest(caps, result["jackknife/centres"]), minlength=count)
    assert sizes.min() > 0.5 * sizes.mean()


def test_reused_rr_brings_the_regions_that_another_k_means_made(earlier, monkeypatch):
    monkeypatch.setattr("distpairs.catalogues.regions.ROUNDS", 0)
    reused = wtheta(NEW_DATA, RANDOMS, reuse_rr=earlier, **OPTIONS)
    assert_array_equal(reused["jackknife/centres"], read_result(earlier)["jackknife/centres"])


def test_a_thousand_regions_need_no_square_table():
    data, randoms = field(5000, 5), field(20_000, 6)
    result = wtheta(data, randoms, bins=[0.05, 0.1, 0.2], jackknife=1000)
    assert result["jackknife/samples"].shape == (1000, 2)
    assert result["by_region/rr/counts"].shape == (3, 1000, 2)
    assert_array_equal(result["rr"], wtheta(data, randoms, bins=[0.05, 0.1, 0.2])["rr"])


def test_regions_from_an_earlier_result(earlier):
    first = wtheta(DATA, RANDOMS, **OPTIONS)
    later = wtheta(DATA, field(700, 7), bins=EDGES, regions_from=earlier)
    assert_array_equal(later["by_region/dd/counts"], first["by_region/dd/counts"])
    with pytest.raises(InputError, match="a result of wtheta, not of xi"):
        xi(np.ones((3, 3)), bins=[0, 1], box=5, regions_from=earlier)


def test_reused_rr_is_not_counted_and_changes_nothing(earlier):
    fresh = wtheta(NEW_DATA, RANDOMS, **OPTIONS)
    reused = wtheta(NEW_DATA, RANDOMS, reuse_rr=earlier, **OPTIONS)
    assert fresh.timings["pairs"] - reused.timings["pairs"] == 900 * 899 // 2
    for name in ("rr", "w", "covariance"):
        assert_allclose(reused[name], fresh[name], rtol=1e-9)


def test_uncut_randoms_lend_their_rr_to_slices(tmp_path):
    randoms = (RANDOMS["ra"], RANDOMS["dec"])
    wtheta(DATA, randoms, bins=EDGES, output=tmp_path / "w.h5")
    options = {"bins": EDGES, "slices": "z:0,0.5,1"}
    reused = wtheta(DATA, randoms, reuse_rr=tmp_path / "w.h5", **options)
    assert_array_equal(reused["w"], wtheta(DATA, randoms, **options)["w"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"randoms": RANDOMS | {"dec": np.r_[25, RANDOMS["dec"][1:]]}}, "the randoms"),
        ({"random_weights": "none"}, "the weights"),
        ({"jackknife": 7}, "the regions"),
        ({"bins": EDGES * 1.001}, "the bins or the box"),
        ({"units": "arcmin", "jackknife": None}, "the bins or the box and in the regions"),
        ({"slices": "z:0,0.5"}, "the slices"),
        ({"split_randoms": 2}, "the split into sets"),
        ({"precision": "single"}, "the precision"),
    ],
)
def test_reuse_says_what_differs(earlier, change, cause):
    with pytest.raises(InputError, match=f"differs from it in {cause}$"):
        wtheta(**{"data": DATA, "randoms": RANDOMS, "reuse_rr": earlier} | OPTIONS | change)


def test_a_stored_result_of_format_1_still_lends_its_regions_and_rr():
    stored = Path(__file__).with_name("wtheta-format-1.h5")
    steps = np.arange(200)
    randoms = (10 + steps % 20 * 0.5, 10 + steps // 20 * 1.0)
    options = {"bins": [0.7, 2.2], "regions_from": stored}
    with pytest.warns(DistpairsWarning, match="are the same as in data"):
        reused = wtheta(randoms, randoms, reuse_rr=stored, trust_catalogues=True, **options)
    assert_array_equal(reused["by_region/rr/counts"], reused["by_region/dd/counts"])
