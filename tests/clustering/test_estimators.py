"""Counts, estimators and jackknife samples against a recount from the definitions."""

import numpy as np
import pytest
from clustering.catalogues import (
    EDGES,
    angles,
    field,
    fraction,
    fractions,
    landy_szalay,
    pair_sums,
    rows,
)
from numpy.testing import assert_allclose, assert_array_equal

from distpairs import DistpairsWarning, InputError, wtheta

DATA, OTHER, RANDOMS = field(150, 1), field(120, 2), [field(260, 3), field(190, 4)]
STRIPES = [0, 10, 20, 30, 40]


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("weights", [None, "w"])
def test_counts_and_all_four_estimators(device, weights):
    result = wtheta(DATA, RANDOMS, bins=EDGES, weights=weights, devices=device)
    assert_array_equal(result["dd"], pair_sums(DATA)[0])
    assert_array_equal(result["dr"], sum(pair_sums(DATA, r)[0] for r in RANDOMS))
    assert_array_equal(result["rr"], sum(pair_sums(r)[0] for r in RANDOMS))
    assert result["dd"].dtype == np.int64
    dd, dr, rr = fractions(DATA, RANDOMS, weighted=bool(weights))
    close(result["w"], landy_szalay(dd, dr, rr))
    close(result["weighted/rr"] / result["normalisation/rr"], rr)
    close(result["estimators/natural/w"], dd / rr - 1)
    close(result["estimators/davis-peebles/w"], dd / dr - 1)
    close(result["estimators/hamilton/w"], dd * rr / dr**2 - 1)
    pairs, squared = {}, [t | {"w": t["w"] ** 2} for t in (DATA, *RANDOMS)]
    for term, sets in ("dd", [(0,)]), ("dr", [(0, 1), (0, 2)]), ("rr", [(1,), (2,)]):
        squares = [pair_sums(*(squared[k] for k in s), weighted=bool(weights))[0] for s in sets]
        pairs[term] = result[f"weighted/{term}"] ** 2 / sum(squares)
    noise = dd**2 / pairs["dd"] + 4 * dr**2 / pairs["dr"] + (dd - 2 * dr) ** 2 / pairs["rr"]
    assert_allclose(result["poisson_sigma"] ** 2, noise / rr**2, rtol=1e-5)


def test_the_chosen_estimator_is_at_the_root():
    result = wtheta(DATA, RANDOMS, bins=EDGES, regions="stripe", estimator="Davis-Peebles")
    dd, dr, _ = fractions(DATA, RANDOMS)
    close(result["w"], dd / dr - 1)
    close(result["covariance"], np.cov(result["jackknife/samples"].T, bias=True) * 4)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("scheme", [None, "simple", "mean", "first-point"])
def test_each_sample_is_a_recount_by_its_scheme(hardware, scheme, weights):
    options = {"regions": "stripe", "scheme": scheme, "weights": weights, "devices": hardware}
    result = wtheta(DATA, RANDOMS, bins=EDGES, **options)
    alpha = {None: 5 / (2 + 2**0.5 * 4), "simple": 1}.get(scheme, 0.5)
    samples = []
    for k in STRIPES:

        def keep(a, b, k=k):
            return 1 - ((a == k) & (b == k)) - alpha * ((a == k) ^ (b == k))

        dd, dr, rr = fractions(DATA, RANDOMS, weighted=bool(weights), keep=keep)
        if scheme == "first-point":
            rest = rows(DATA, DATA["stripe"] != k)
            _, dr, rr = fractions(rest, RANDOMS, weighted=bool(weights))
        samples.append(landy_szalay(dd, dr, rr))
    assert result["jackknife/labels"].tolist() == STRIPES
    close(result["jackknife/samples"], samples)
    close(result["covariance"], np.cov(np.transpose(samples), bias=True) * 4)


def test_a_simple_sample_is_a_plain_run_with_the_region_deleted():
    result = wtheta(DATA, RANDOMS, bins=EDGES, weights="w", regions="stripe", scheme="simple")
    for k, sample in zip(STRIPES, result["jackknife/samples"], strict=True):
        data, *randoms = (rows(table, table["stripe"] != k) for table in [DATA, *RANDOMS])
        close(sample, wtheta(data, randoms, bins=EDGES, weights="w")["w"])


@pytest.mark.parametrize("own_randoms", [False, True])
def test_two_catalogues(hardware, own_randoms):
    second = field(210, 5) if own_randoms else None
    options = {"weights": "w", "regions": "stripe", "scheme": "simple", "devices": hardware}
    result = wtheta(DATA, RANDOMS, bins=EDGES, other=OTHER, other_randoms=second, **options)
    terms = [
        [(DATA, OTHER)],
        [(DATA, r) for r in ([second] if second else RANDOMS)],
        [(OTHER, r) for r in RANDOMS],
        [(r, second) for r in RANDOMS],
    ]
    for found, k in ((result["w"], None), (result["jackknife/samples"][2], 20)):
        settings = {"weighted": True, "keep": lambda a, b, k=k: (a != k) & (b != k)}
        dd, dr, rd, rr = (fraction(term, **settings) for term in terms)
        close(found, (dd - dr - rd + rr) / rr)


def test_the_randoms_have_their_own_weights_or_none():
    bare = {"ra": RANDOMS[0]["ra"], "dec": RANDOMS[0]["dec"]}
    weighted, plain = (
        landy_szalay(*fractions(DATA, [RANDOMS[0] | {"w": w}], weighted=True))
        for w in (RANDOMS[0]["z"], np.ones(260))
    )
    options = {"bins": EDGES, "weights": "w"}
    close(wtheta(DATA, RANDOMS[0], random_weights="z", **options)["w"], weighted)
    close(wtheta(DATA, RANDOMS[0], random_weights="none", **options)["w"], plain)
    with pytest.raises(InputError, match="no column 'w': give it its own --random-weights"):
        wtheta(DATA, bare, **options)


@pytest.mark.filterwarnings("ignore:the covariance")
@pytest.mark.parametrize("cut", [0, 1, 2], ids=lambda cut: f"{cut} random sets have the column")
def test_slices_share_regions_and_a_covariance(cut):
    randoms = [r if k < cut else {n: r[n] for n in r if n != "z"} for k, r in enumerate(RANDOMS)]
    data = DATA | {"z": np.r_[0.1, 0.5, 0.9, DATA["z"][3:]]}  # on the edges
    options = {"bins": EDGES, "regions": "stripe", "weights": "w"}
    result = wtheta(data, randoms, slices="Z:0.1,0.5,0.9", **options)
    alone = []
    for lower, upper in ((0.1, 0.5), (0.5, 0.9)):
        part, *its_randoms = (
            rows(t, (lower <= t["z"]) & (t["z"] < upper)) if "z" in t else t
            for t in [data, *randoms]
        )
        alone.append(wtheta(part, its_randoms, **options))
    for name in ("dd", "dr", "rr", "w", "sigma", "points"):
        close(result[name], [one[name] for one in alone])
    joint = np.hstack([one["jackknife/samples"] for one in alone])
    close(result["covariance"], np.cov(joint.T, bias=True) * 4)


def test_uncut_randoms_are_counted_once_for_all_slices():
    randoms = {"ra": RANDOMS[0]["ra"], "dec": RANDOMS[0]["dec"]}
    result = wtheta(DATA, randoms, bins=EDGES, slices="z:0,0.5,1")
    data_pairs = sum(n * (n - 1) // 2 for n in result["points"])
    assert result.timings["pairs"] == data_pairs + 150 * 260 + 260 * 259 // 2


def test_one_file_splits_into_equal_seeded_sets():
    randoms = field(70_000, 6)  # several chunks
    randoms = rows(randoms, np.argsort(randoms["dec"]))
    whole, split, again, reseeded = (
        wtheta(DATA, randoms, bins=[0.05, 0.2], split_randoms=sets, seed=seed)
        for sets, seed in ((1, 0), (7, 0), (7, 0), (7, 1))
    )
    assert split["dr"] == whole["dr"]
    assert split["normalisation/rr"] == 7 * 10_000 * 9_999 / 2
    assert split["rr"] == again["rr"] != reseeded["rr"]
    assert_allclose(split["rr"] / whole["rr"], 9_999 / 69_999, rtol=0.01)


def test_mean_angles_hold_in_wide_bins(hardware):
    sky = {"ra": (0, 360), "dec": (-90, 90)}
    data, edges = field(200, 7, **sky), np.array([0, 0.001, 10, 100, 180])
    with pytest.warns(DistpairsWarning, match="NaN"):
        result = wtheta(
            data, field(300, 8, **sky), bins=edges, mean_separation=True, devices=hardware
        )
    between = angles(data, data)[np.triu_indices(200, 1)]
    sums, counts = (np.histogram(between, edges, weights=w)[0][1:] for w in (between, None))
    assert_allclose(result["mean_separation"], [np.nan, *sums / counts], rtol=1e-4)
