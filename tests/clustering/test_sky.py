"""Angles at their extremes, and warnings about what ruins a result."""

import warnings

import numpy as np
import pytest
from clustering.catalogues import EDGES, field, rows
from numpy.testing import assert_allclose, assert_array_equal

from distpairs import DistpairsWarning, InputError, wtheta
from distpairs.catalogues.origins import clustered_w
from distpairs.engine.coordinator import Coordinator

DATA, RANDOMS = field(400, 1), field(1200, 2)
MAS = 1 / 3.6e6


@pytest.mark.parametrize("pair", [[(150, 40), (150, 40 + MAS)], [(-MAS / 2, 0), (MAS / 2, 0)]])
def test_two_points_a_milliarcsecond_apart(hardware, pair):
    points = np.array(pair)
    options = {"units": "mas", "coordinate_units": "deg", "devices": hardware}
    assert wtheta(points, points, bins=[0.5, 2], **options)["dd"].tolist() == [1]


@pytest.mark.filterwarnings("ignore:w is NaN")
def test_a_pair_across_ra_0_leaves_the_arrays_unchanged(hardware):
    first, second = np.array([(-0.1, 0), (-5, 1)]), np.array([(0.1, 0), (5, 1)])
    options = {"bins": [0.1, 0.3], "coordinate_units": "deg", "devices": hardware}
    assert wtheta(first, first, other=second, **options)["dd"].tolist() == [1]
    assert first.tolist() == [[-0.1, 0], [-5, 1]]
    assert second.tolist() == [[0.1, 0], [5, 1]]


def test_angles_beyond_90_degrees_and_a_bin_with_no_random_pairs(hardware):
    points = ([0, 120, 240], [0, 0, 0])
    with pytest.warns(DistpairsWarning, match="w is NaN in the bin from 1 to 90 deg") as caught:
        result = wtheta(points, points, bins=[1, 90, 179], devices=hardware)
    assert len(caught) == 1
    assert result["dd"].tolist() == [0, 3]
    assert np.isnan(result["w"]).tolist() == [True, False]


def test_a_bin_with_no_random_pairs_spoils_no_other_and_warns_once():
    with pytest.warns(DistpairsWarning, match="NaN") as caught:
        result = wtheta(DATA, RANDOMS, bins=[*EDGES, 50, 60], jackknife=8, weights="w")
    assert len(caught) == 1
    assert np.isnan(result["w"]).tolist() == [False] * 4 + [True]
    assert np.isfinite(result["covariance"][:4, :4]).all()
    assert np.isnan(result["estimators/hamilton/w"][-1])


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("dec", 95, "Dec is 95°"),
        ("ra", -999, "RA is -999°"),
        ("ra", np.nan, "NaN"),
        ("dec", np.inf, "infinite"),
        ("w", np.nan, "weight is empty or NaN"),
    ],
)
def test_a_bad_value_names_its_row(column, value, cause):
    data = field(40_000, 3)
    data[column][[35_000, 39_000]] = value
    with pytest.raises(InputError, match=f"row 35000 .*{cause}"):
        wtheta(data, RANDOMS, bins=EDGES, weights="w")


@pytest.mark.parametrize("kind", ["lin", "log"])
def test_the_units_of_the_bins_change_no_count(kind):
    scales = {"deg": 1, "arcmin": 60, "arcsec": 3600, "mas": 3.6e6, "rad": np.pi / 180}
    counts = [
        wtheta(DATA, RANDOMS, bins=f"{kind}:{0.2 * scale}:{8 * scale}:12", units=units)["dr"]
        for units, scale in scales.items()
    ]
    assert_array_equal(counts, [counts[0]] * 5)


def test_the_last_edge_may_be_180_degrees_and_no_more():
    assert wtheta(DATA, RANDOMS, bins=[0, 10_800], units="arcmin")["dd"] == 400 * 399 // 2
    with pytest.raises(InputError, match="above 180°"):
        wtheta(DATA, RANDOMS, bins="log:1:10000:20")


def test_unclustered_points_have_poisson_errors():
    data, randoms = field(5000, 4), field(50_000, 5)
    result = wtheta(data, randoms, bins="log:0.02:0.3:10", jackknife=50)
    assert abs(np.mean(result["sigma"] * np.sqrt(result["dd"])) - 1) < 0.3
    assert (np.abs(result["w"]) < 4 * result["sigma"]).all()


def test_a_clustered_mock_gives_its_known_w():
    options = {"bins": "log:1:30:8", "units": "arcmin", "jackknife": 40, "mean_separation": True}
    result = wtheta("mock:clustered:97000", "mock:even:300000", **options)
    expected = clustered_w(np.radians(result["mean_separation"] / 60))
    assert (np.abs(result["w"] - expected) < 4 * result["sigma"]).all()
    assert (result["w"] > 8 * result["sigma"]).all()


def test_the_scale_of_the_weights_does_not_matter():
    plain, scaled = (
        wtheta(*(t | {"w": k * t["w"]} for t in (DATA, RANDOMS)), bins=EDGES, weights="w")["w"]
        for k in (1, 7)
    )
    assert_allclose(scaled, plain, atol=1e-12)


def in_radians(table):
    return {name: np.radians(table[name]) for name in ("ra", "dec")}


@pytest.mark.parametrize(
    ("data", "randoms", "options", "warning"),
    [
        (DATA, RANDOMS, {"jackknife": 3}, "3 bins from 3 regions is singular"),
        (DATA, RANDOMS, {"jackknife": 5, "slices": "z:0,0.5,1"}, "6 bins from 5 regions"),
        (
            DATA,
            RANDOMS | {"stripe": np.r_[-1, RANDOMS["stripe"][1:]]},
            {"regions": "stripe"},
            "is -1",
        ),
    ],
)
def test_warnings_come_before_counting(monkeypatch, data, randoms, options, warning):
    monkeypatch.delattr(Coordinator, "count")
    with pytest.raises(DistpairsWarning, match=warning):
        wtheta(data, randoms, bins=EDGES, **options)


@pytest.mark.parametrize(
    ("data", "randoms", "options", "cause"),
    [
        (DATA, field(1200, 6, ra=(100, 110)), {}, "100% of the points lie outside the footprint"),
        (DATA, field(1200, 6, dec=(23, 30)), {}, "of the points lie outside the footprint"),
        (DATA, field(1200, 6, ra=(-5, 25)), {}, "of the randoms lie outside the footprint"),
        (DATA, [RANDOMS, RANDOMS], {}, "are the same as in randoms"),
        (DATA, [RANDOMS, DATA], {}, r"randoms\[1\] are the same as in data"),
        (DATA, [[RANDOMS, rows(DATA, slice(None, None, -1))]], {}, "are the same as in data"),
        ([DATA, rows(DATA, slice(99))], RANDOMS, {}, "joining them counts those twice"),
        (DATA | {"w": np.r_[-99, DATA["w"][1:]]}, RANDOMS, {"weights": "w"}, "down to -99"),
        (DATA | {"w": np.r_[-1, -1, DATA["w"][2:]]}, RANDOMS, {"weights": "w"}, "down to -1"),
        (DATA | {"w": np.r_[-99, DATA["w"][1:]]}, RANDOMS, {"weights": "w/z"}, "like flags"),
        (DATA | {"stripe": DATA["stripe"] + 10}, RANDOMS, {"regions": "stripe"}, "otherwise"),
    ],
)
def test_what_samples_show_to_be_wrong_is_refused_unless_trusted(
    monkeypatch, data, randoms, options, cause
):
    monkeypatch.delattr(Coordinator, "count")
    with pytest.raises(InputError, match=f"{cause}.* --trust-catalogues"):
        wtheta(data, randoms, bins=EDGES, **options)
    with pytest.raises(DistpairsWarning, match=cause):
        wtheta(data, randoms, bins=EDGES, **options, trust_catalogues=True)


def test_what_may_be_radians_needs_its_unit():
    data, randoms = in_radians(DATA), in_radians(RANDOMS)
    with pytest.raises(InputError, match="look like radians"):
        wtheta(data, randoms, bins=EDGES)
    stated = wtheta(data, randoms, bins=EDGES, coordinate_units="rad")
    assert_array_equal(stated["dr"], wtheta(DATA, RANDOMS, bins=EDGES)["dr"])


@pytest.mark.parametrize(("short", "long"), [("deg", "Degrees"), ("arcmin", "arcminutes")])
def test_units_may_be_spelled_out(short, long):
    result = wtheta(DATA, RANDOMS, bins=[1, 30], units=long, coordinate_units="degree")
    assert result.units["edges"] == short
    assert result["dd"] == wtheta(DATA, RANDOMS, bins=[1, 30], units=short)["dd"]


def test_coordinates_stated_in_arcseconds():
    data = {"RA [arcsec]": DATA["ra"] * 3600, "Dec (arcseconds)": DATA["dec"] * 3600}
    stated, plain = (wtheta(given, RANDOMS, bins=EDGES) for given in (data, DATA))
    assert stated["dr"].tolist() == plain["dr"].tolist()


def test_footprints_that_agree_raise_no_alarm():
    for seed in range(10):
        data, randoms = (field(n, [seed, n], ra=(0, 90)) for n in (30 * 2**seed, 3000))
        data, randoms = (rows(t, t["ra"] % 30 < 12) for t in (data, randoms))  # three fields
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            wtheta(data, randoms, bins=[0.1, 0.5])
        assert not caught


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"randoms": None}, "needs --randoms"),
        ({"data": rows(DATA, slice(0))}, "no rows with a position"),
        ({"data": rows(DATA, slice(1))}, "no DD pairs"),
        ({"data": DATA | {"w": np.zeros(400)}, "weights": "w"}, "weights that sum to 0"),
        ({"data": DATA | {"w": np.ones(3)}, "weights": "w"}, "differ in length"),
        ({"data": "mock:lumpy:10"}, "expected mock:clustered"),
        ({"weights": "mass"}, "no column 'mass'"),
        ({"slices": "z:0,1,2"}, "no DD pairs where 1 ≤ z < 2"),
        ({"slices": "z:0.4,0.2"}, "rising edges"),
        ({"jackknife": 4, "regions": "stripe"}, "choose one"),
        ({"jackknife": 5000}, "cannot be made from 1,200 random points"),
        ({"regions": "z"}, "holds fractions"),
        ({"scheme": "simple"}, "needs regions"),
        ({"other_randoms": RANDOMS}, "need a second catalogue"),
        ({"bins": "lin:0:1:1000000", "jackknife": 5}, "covariance of 1,000,000 bins needs about"),
        ({"ra": "dec"}, "cannot tell which two columns"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        wtheta(**{"data": DATA, "randoms": RANDOMS, "bins": EDGES} | options)


def test_poisson_errors_match_the_scatter_of_many_runs():
    runs = [wtheta(field(300, [k, 0]), field(300, [k, 1]), bins="lin:0.2:1:4") for k in range(40)]
    assert 0.85 < np.std([run["w"] / run["poisson_sigma"] for run in runs]) < 1.15
