"""Ordinary slips give the right value or a refusal, and the like of them that is meant runs."""

import numpy as np
import pytest
from clustering.catalogues import EDGES, field, fraction, rows
from clustering.surveys import MU, S, close, cube, landy_szalay, without
from numpy.testing import assert_array_equal

from distpairs import InputError, average, combine, rebin, wtheta, xi
from distpairs.jobs.functions import job_function

DATA, RANDOMS = field(400, 1), field(1200, 2)
count = job_function("count")


def shell(size, seed, low=0.4, high=0.6, **footprint):
    return field(size, seed, **footprint) | {
        "z": np.random.default_rng(seed + 99).uniform(low, high, size)
    }


@pytest.mark.parametrize("name", ["WEIGHT", "weight_fkp", "Weights", "WEIGHT [1]"])
def test_a_column_of_weights_is_used_or_declined(name):
    data, randoms = (t | {name: t["w"]} for t in (DATA, RANDOMS))
    for given, flag in ((data, RANDOMS), "--weights"), ((DATA, randoms), "--random-weights"):
        with pytest.raises(InputError, match=f"which no option uses: give {flag}"):
            wtheta(*given, bins=EDGES)
    with pytest.raises(InputError, match="which no option uses"):
        count(cube(30, 0) | {name: np.ones(30)}, bins=S)
    plain = wtheta(DATA, RANDOMS, bins=EDGES)["w"]
    assert_array_equal(wtheta(data, randoms, bins=EDGES, weights="none")["w"], plain)
    assert_array_equal(wtheta(data, randoms, bins=EDGES, where=f"`{name}` > 0")["w"], plain)


def test_signed_weights_are_no_flags():
    for spread in 0.5, 1, 5:
        data = DATA | {"w": np.random.default_rng(0).normal(1, spread, 400)}
        assert not wtheta(data, RANDOMS, bins=EDGES, weights="w").notes


@pytest.mark.parametrize("joined", ["both", "data", "randoms"])
def test_joined_caps_need_one_ratio_of_data_to_randoms(joined):
    def caps(north, south, seed, is_joined):
        parts = [field(north, seed), field(south, seed + 1, ra=(170, 180))]
        return parts if is_joined else {k: np.append(*(p[k] for p in parts)) for k in parts[0]}

    data = caps(3000, 2000, 0, joined != "randoms")
    with pytest.raises(InputError, match="combine the results"):
        wtheta(data, [caps(9000, 7200, 2, joined != "data")], bins=[0.1, 0.2])
    assert abs(wtheta(data, [caps(9000, 6000, 2, joined != "data")], bins=[0.1, 0.2])["w"]) < 0.05


@pytest.mark.parametrize(
    ("depth", "cause"),
    [((0.35, 0.65), "randoms"), ((0.4, 0.63), "randoms"), ((0.42, 0.6), "points")],
)
def test_randoms_need_the_depth_of_the_data(depth, cause):
    data, randoms, job = shell(3000, 1), shell(9000, 2, *depth), {"bins": [10, 20], "omega_m": 0.3}
    with pytest.raises(InputError, match=f"of the {cause} lie outside"):
        xi(data, randoms, **job)
    assert abs(xi(data, randoms, **job, where="0.42 < z < 0.6")["xi"]) < 0.05
    assert abs(xi(data, randoms, **job, slices="z:0.45,0.55")["xi"]) < 0.05


def test_randoms_whose_redshift_has_another_name_do_not_serve_every_slice():
    randoms = shell(9000, 2)
    randoms["redshift"] = randoms.pop("z")
    with pytest.raises(InputError, match="of the randoms lie outside"):
        xi(shell(3000, 1), randoms, bins=[10, 20], omega_m=0.3, slices="z:0.4,0.5,0.6")


def test_data_in_a_part_of_the_randoms_are_refused():
    part = {"ra": (-5, 3)}
    with pytest.raises(InputError, match="of the randoms lie outside"):
        wtheta(field(2000, 1, **part), field(6000, 2), bins=[0.1, 0.3])
    assert abs(wtheta(field(2000, 1, **part), field(6000, 2, **part), bins=[0.1, 0.3])["w"]) < 0.05


@pytest.mark.parametrize(
    ("clusters", "width"), [(4, 0.02), (8, 0.02), (100, 0.02), (5, 0.05), (10, 0.1), (20, 0.05)]
)
def test_randoms_around_a_few_clusters_raise_no_alarm(clusters, width):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        points = rng.random((clusters, 3)).repeat(1000 // clusters, axis=0)
        points = (points + rng.normal(0, width, points.shape)) % 1
        assert not xi(points, bins=[0.01, 0.02], box=1).notes
        sky, even = points[:, :2] * 20 + 20, rng.uniform(20, 40, (3000, 2))
        assert not wtheta(sky, even, bins=[0.1, 0.3]).notes


def test_a_box_may_hold_a_lattice_or_points_that_have_strayed():
    lattice = np.indices((8, 8, 8)).reshape(3, -1).T
    assert xi(lattice, bins=[0.5, 1.2], box=8)["dd"] == 3 * 512
    rng = np.random.default_rng(0)
    points = rng.random((5000, 3)) + rng.normal(0, 0.03, (5000, 3))
    assert_array_equal(*(xi(p, bins=[0.05, 0.1], box=1)["dd"] for p in (points, points % 1)))
    for side in 0.93, 1.03:
        with pytest.raises(InputError, match="check --box"):
            xi(points % 1, bins=[0.05, 0.1], box=side)


def test_davis_peebles_needs_no_randoms_of_the_second_catalogue():
    other, options = field(300, 3, dec=(24, 26)), {"bins": EDGES, "estimator": "davis-peebles"}
    result = wtheta(DATA, RANDOMS, other=other, **options)
    close(result["w"], fraction([(DATA, other)]) / fraction([(other, RANDOMS)]) - 1)
    assert abs(result["w"]).max() < 0.1
    assert "estimators/natural/w" not in result
    with pytest.raises(InputError, match="allow only davis-peebles"):
        rebin(result, estimator="natural")
    with pytest.raises(InputError, match=r"other: .* of the randoms lie outside"):
        wtheta(DATA, RANDOMS, other=other, bins=EDGES)


def test_a_second_catalogue_is_left_whole_or_sliced_by_its_own_column():
    other, randoms = field(300, 3), (RANDOMS["ra"], RANDOMS["dec"])
    job = {"other": other, "bins": EDGES, "slices": "z:0,0.5,1"}
    low = rows(DATA, DATA["z"] < 0.5)
    for choice, kept in ("none", slice(None)), ("w", other["w"] < 0.5 + 1):
        given = job | {"other": other | {"w": other["w"] / 3}, "other_slices": choice}
        whole = wtheta(low, randoms, other=rows(other, kept), bins=EDGES)
        assert_array_equal(wtheta(DATA, randoms, **given)["w"][0], whole["w"])
    with pytest.raises(InputError, match="no column 'mass'"):
        wtheta(DATA, randoms, **job, other_slices="mass")
    with pytest.raises(InputError, match="give --other-randoms"):
        xi(
            cube(90, 1),
            cube(200, 2),
            other=cube(90, 3),
            bins=S,
            slices="mass:0,1",
            other_slices="none",
        )


@pytest.mark.filterwarnings("ignore:the covariance of")
@pytest.mark.parametrize(("mu", "asked"), [(MU[2:], False), (MU[1:], False), (MU, True)])
def test_wedges_have_their_covariance(mu, asked):
    data, randoms, job = (
        cube(90, 1),
        [cube(170, 3)],
        {"bins": S, "weights": "w", "regions": "stripe"},
    )
    result = xi(data, randoms, **job, mu_bins=mu, wedges=asked)
    whole, *samples = (
        landy_szalay(data, randoms, mu_bins=mu, keep=keep).T
        for keep in (None, *map(without, range(3)))
    )
    assert "multipoles" not in result
    close(result["wedges"], whole)
    close(result["covariance"], 2 * np.cov(np.reshape(samples, (3, -1)).T, bias=True))
    if mu[0] < 0:
        fine = xi(data, randoms, **job, mu_bins="lin:-1:1:8")
        close(rebin(fine, mu_bins=mu, wedges=asked)["covariance"], result["covariance"])
    close(rebin(result)["wedges"], whole)
    result.plot()


def test_a_part_of_mu_has_no_multipoles():
    points, job = np.random.default_rng(0).random((3000, 3)), {"bins": [0.1, 0.2], "box": 1}
    result = xi(points, **job, mu_bins="lin:0:0.8:8")
    assert "multipoles" not in result
    close(result["wedges"], [result["xi"].mean(axis=1)])
    with pytest.raises(InputError, match="multipoles need bins of mu from 0 or -1 to 1"):
        xi(points, **job, mu_bins="lin:0:0.8:8", multipoles=[0, 2])
    assert "multipoles" not in rebin(xi(points, **job, mu_bins=10), mu_bins="lin:0:0.8:8")


def test_poisson_noise_is_not_called_the_error():
    mocks = [wtheta(field(400, seed), RANDOMS, bins=[1, 2]) for seed in (3, 4, 5)]
    for result in mocks[0], rebin(mocks[0]), combine(mocks):
        assert not {"sigma", "covariance", "estimators/natural/sigma"} & {*result.datasets}
        with pytest.raises(KeyError, match="give --jackknife"):
            result["sigma"]
    mean = average(mocks)
    close(
        mean["mocks/poisson_sigma"] ** 2, np.mean([m["poisson_sigma"] ** 2 for m in mocks], axis=0)
    )
    close(mean["sigma"], np.std([mock["w"] for mock in mocks], axis=0, ddof=1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            {"slices": f"z:{','.join(map(str, range(10_001)))}", "cross_slices": True},
            "5,000 slices",
        ),
        ({"weights": "w * " + "9" * 400}, "1e308 at most"),
        ({"where": "w < 1e400"}, "1e308 at most"),
        ({"weights": "$" + "9" * 5000 + " + w"}, "no column"),
        ({"where": "w > 0 and " * 10**6 + "w"}, "300 words"),
    ],
)
def test_limits(options, cause):
    with pytest.raises(InputError, match=cause):
        wtheta(DATA, RANDOMS, bins=EDGES, **options)


def test_a_band_is_no_redshift():
    data, randoms, job = shell(400, 1), shell(1200, 2), {"bins": [20, 40], "omega_m": 0.3}
    bands = dict.fromkeys("griz", data["w"] + 17)
    with pytest.raises(InputError, match="name it with --redshift"):
        xi(data | bands, randoms, **job)
    found = xi(data | bands | {"z_spec": data["z"]}, randoms, **job)
    assert found["dd"] == xi(data, randoms, **job)["dd"]


@pytest.mark.filterwarnings("ignore::distpairs.DistpairsWarning")
def test_a_derived_result_keeps_only_the_notes_that_still_hold():
    gap = {name: np.append(DATA[name], np.nan) for name in ("ra", "dec")}
    parts = [wtheta(data, RANDOMS, bins="lin:1:2:8", jackknife=5) for data in (gap, field(400, 3))]
    assert len(parts[0].notes) == 2
    for made in rebin(parts[0], factor=4), combine(parts):
        assert ["no position" in note for note in made.notes] == [True]
