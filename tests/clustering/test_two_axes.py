"""(s, μ) and (r_p, π), with all that a survey applies, against recounts from the definitions."""

from threading import Event

import numpy as np
import pytest
from clustering.catalogues import rows
from clustering.surveys import (
    MU,
    PI,
    S,
    cell_sums,
    close,
    cube,
    joined,
    landy_szalay,
    multipoles,
    share,
    without,
    xyz,
)
from numpy.testing import assert_allclose, assert_array_equal

from distpairs import DistpairsWarning, InputError, xi
from distpairs.base.errors import Interrupted
from distpairs.clustering import terms
from distpairs.engine.coordinator import Coordinator
from distpairs.pairs.sorting import Sorter

pytestmark = pytest.mark.filterwarnings("ignore:the covariance of")

DATA, OTHER, RANDOMS = cube(90, 1), cube(80, 2), [cube(170, 3), cube(150, 4)]
WEIGHTED = {"bins": S, "weights": "w"}
JACKKNIFE = WEIGHTED | {"regions": "stripe"}
ORDERS = {"multipoles": [0, 2, 4]}  # which so few bins of μ do not bring by default


@pytest.mark.parametrize("line_of_sight", ["midpoint", "first", "second", "z"])
@pytest.mark.parametrize(
    "axis",
    [
        {"mu_bins": MU},
        {"mu_bins": MU[2:]},
        {"pi_bins": PI},
        {"pi_bins": PI[2:]},
        {"pi_bins": PI[1:]},
    ],
)
def test_each_sample_is_a_recount(hardware, axis, line_of_sight):
    data, *randoms = (cube(n, n, lattice=True) for n in (90, 170, 150))
    axis = axis | {"line_of_sight": line_of_sight}
    orders = ORDERS if "mu_bins" in axis else {}
    result = xi(data, randoms, **JACKKNIFE, **axis, **orders, devices=hardware)
    whole, *samples = (
        landy_szalay(data, randoms, keep=keep, **axis) for keep in (None, *map(without, range(3)))
    )
    close(result["xi"], whole)
    close(result["cell_sigma"], np.std(samples, axis=0) * 2**0.5)
    if "mu_bins" in axis:
        whole, *samples = (multipoles(cells, axis["mu_bins"]) for cells in (whole, *samples))
    else:
        width = 4 if axis["pi_bins"][0] < 0 else 8
        whole, *samples = (width * cells.sum(axis=1) for cells in (whole, *samples))
    close(result["multipoles" if "mu_bins" in axis else "wp"], whole)
    close(result["jackknife/samples"], samples)
    close(result["covariance"], 2 * np.cov(np.reshape(samples, (3, -1)).T, bias=True))


@pytest.mark.parametrize("own_randoms", [None, [cube(160, 5), cube(140, 6)]])
def test_two_catalogues_keep_their_order(hardware, own_randoms):
    if hardware == "fpga":
        pytest.skip("it declines a second axis")
    options = {"other": OTHER, "other_randoms": own_randoms, "mu_bins": MU}
    result = xi(DATA, RANDOMS, **JACKKNIFE, **options, multipoles=[1, 0], devices=hardware)
    close(result["xi"], expected := landy_szalay(DATA, RANDOMS, **options))
    close(result["multipoles"][0], 3 * expected @ np.diff(MU**2 / 2) / 2)
    sample = landy_szalay(DATA, RANDOMS, **options, keep=without(1))
    close(result["jackknife/samples"][1, 1], sample.mean(axis=1))


def test_the_first_point_scheme_drops_the_data_point_in_either_order():
    result = xi(DATA, RANDOMS, **JACKKNIFE, mu_bins=MU, scheme="first-point")
    rest = rows(DATA, DATA["stripe"] != 2)
    dd = share([(DATA, DATA)], mu_bins=MU, keep=lambda a, b: 1 - (a == 2) / 2 - (b == 2) / 2)
    terms = [(rest, r) for r in RANDOMS], [(r, rest) for r in RANDOMS], [(r, r) for r in RANDOMS]
    dr, rd, rr = (share(term, mu_bins=MU) for term in terms)
    close(result["jackknife/samples"][2], multipoles((dd - dr - rd) / rr + 1, MU))


@pytest.mark.parametrize("mu_bins", [MU, MU[2:]])
def test_shifted_randoms(hardware, mu_bins):
    shifted = [cube(130, 7), cube(120, 8)]
    result = xi(
        DATA,
        RANDOMS,
        **JACKKNIFE,
        shifted_randoms=shifted,
        mu_bins=mu_bins,
        **ORDERS,
        devices=hardware,
    )
    settings = {"shifted": shifted, "mu_bins": mu_bins}
    close(result["xi"], landy_szalay(DATA, RANDOMS, **settings))
    sample = landy_szalay(DATA, RANDOMS, **settings, keep=without(0))
    close(result["jackknife/samples"][0], multipoles(sample, mu_bins))
    assert "dr" not in result


@pytest.mark.parametrize("mu_bins", [MU, MU[2:]])
def test_random_sets_are_joined_below_a_separation(hardware, mu_bins):
    result = xi(
        DATA,
        RANDOMS,
        **JACKKNIFE,
        mu_bins=mu_bins,
        **ORDERS,
        join_randoms_below=7,
        devices=hardware,
    )
    for found, keep in (result["multipoles"], None), (result["jackknife/samples"][1], without(1)):
        near, far = (
            multipoles(landy_szalay(DATA, sets, mu_bins=mu_bins, keep=keep), mu_bins)
            for sets in ([joined(RANDOMS)], RANDOMS)
        )
        close(found, np.hstack([near[:, :1], far[:, 1:]]))
    assert result["normalisation/rr"].shape == (3, 1)


def test_bitwise_and_angular_weights_and_a_theta_cut(hardware):
    rng, randoms = np.random.default_rng(0), RANDOMS[0]
    words = rng.integers(-(2**63), 2**63, (90, 2))
    words[:3] = 0  # with no offset, their pairs weigh 0
    bits = np.unpackbits(words.view(np.uint8), axis=1).astype(float)
    with np.errstate(divide="ignore"):
        by_pair, alone = (
            np.nan_to_num(128 / n, posinf=0) for n in (bits @ bits.T, bits.sum(axis=1))
        )
    table = {"theta": [20, 3, 10], "dr": [1.1, 2, 1.2], "dd": [1.2, 3, 1.5]}
    options = {"bitwise_offset": 0, "angular_weights": table, "theta_cut": 4, "mu_bins": MU}
    result = xi(
        DATA | {"bits": words},
        randoms,
        bitwise_weights="BITS",
        **WEIGHTED,
        **options,
        skip_empty_cells=True,
        devices=hardware,
    )

    def by_angle(a, b, factors):
        units = [xyz(t) / np.linalg.norm(xyz(t), axis=1)[:, None] for t in (a, b)]
        cosines = units[0] @ units[1].T
        upweights = np.interp(cosines, np.cos(np.radians([20, 10, 3])), factors, 1, 1)
        return upweights * (cosines <= np.cos(np.radians(4)))

    single = DATA | {"w": DATA["w"] * alone}
    for term, a, b, factors in [
        ("dd", DATA, DATA, [1.2, 1.5, 3]),
        ("dr", single, randoms, [1.1, 1.2, 2]),
        ("rd", randoms, single, [1.1, 1.2, 2]),
        ("rr", randoms, randoms, [1, 1, 1]),
    ]:
        factor = by_angle(a, b, factors) * (by_pair if term == "dd" else 1)
        close(result[f"weighted/{term}"], cell_sums(a, b, mu_bins=MU, factor=factor)[0])
        a, b = (single if table is DATA else table for table in (a, b))
        close(result[f"normalisation/{term}"], cell_sums(a, b, mu_bins=MU)[1])
    as_arrays = xi(
        DATA, randoms, bitwise_weights=[*words.T], **WEIGHTED, **options, skip_empty_cells=True
    )
    assert_array_equal(as_arrays["xi"], result["xi"])


def test_a_second_catalogue_with_bits_or_without():
    words = np.random.default_rng(0).integers(256, size=170, dtype=np.uint8)
    data, other = DATA | {"b": words[:90]}, OTHER | {"b": words[90:]}
    options = WEIGHTED | {"mu_bins": MU, "bitwise_weights": "b"}
    factor = 9 / (1 + np.bitwise_count(words[:90, None] & words[90:]))
    found = xi(data, RANDOMS, other=other, **options)["weighted/dd"]
    close(found, cell_sums(data, other, mu_bins=MU, factor=factor)[0])
    with pytest.warns(DistpairsWarning, match="other: no bitwise weights"):
        found = xi(data, RANDOMS, other=OTHER, **options)["weighted/dd"]
    close(
        found,
        cell_sums(data, other, mu_bins=MU, factor=9 / (1 + np.bitwise_count(words[:90, None])))[0],
    )
    with pytest.raises(InputError, match="more than the 4 realizations"):
        xi(data, RANDOMS, realizations=4, **options)


@pytest.mark.parametrize("mu_bins", [MU, MU[2:]])
@pytest.mark.parametrize("cut", [True, False], ids=["cut randoms", "uncut randoms"])
def test_slices_are_crossed(cut, mu_bins):
    data, randoms = cube(200, 9), cube(400, 10)
    given = randoms if cut else {name: randoms[name] for name in randoms if name != "mass"}
    options = JACKKNIFE | ORDERS | {"mu_bins": mu_bins, "slices": "mass:0,0.5,1"}
    result = xi(data, given, cross_slices=True, **options)
    assert result["slice_pairs"].tolist() == [[0, 0], [1, 1], [0, 1]]
    close(result["jackknife/samples"][:, :2], xi(data, given, **options)["jackknife/samples"])
    (a, b), (ra, rb) = ([rows(t, (t["mass"] > 0.5) == k) for k in (0, 1)] for t in (data, randoms))
    ra, rb = (ra, rb) if cut else (randoms, randoms)
    sample = landy_szalay(a, [ra], b, [rb], mu_bins=mu_bins, keep=without(0))
    close(result["jackknife/samples"][0, 2], multipoles(sample, mu_bins))
    assert result["covariance"].shape == (27, 27)
    del options["regions"]
    close(
        xi(data, given, cross_slices=True, **options)["poisson_sigma"][:2].round(6),
        xi(data, given, **options)["poisson_sigma"].round(6),
    )


def test_poisson_errors_of_multipoles_match_the_scatter_and_count_a_pair_once():
    ratios = []
    for seed in range(40):
        data, randoms = (
            t | {"w": t["w"] ** 4} for t in (cube(150, [seed, 0]), cube(300, [seed, 1]))
        )
        result = xi(data, randoms, bins=[1, 2, 3], weights="w", mu_bins=MU, multipoles=[0, 2])
        ratios.append(result["multipoles"] / result["poisson_sigma"])
    assert 0.8 < np.std(ratios) < 1.2
    folded = xi(data, randoms, bins=[1, 2, 3], weights="w", mu_bins=2, multipoles=[0, 2])
    assert_allclose(result["poisson_sigma"], folded["poisson_sigma"], rtol=0.05)


@pytest.mark.parametrize("weighted", [False, True])
def test_means_come_with_dd_and_slow_nothing_else(hardware, weighted, monkeypatch):
    queries, count = [], Coordinator.count
    monkeypatch.setattr(
        Coordinator, "count", lambda *given: queries.append(given[1]) or count(*given)
    )
    mean = "weighted" if weighted else True
    result = xi(DATA, RANDOMS, **JACKKNIFE, mu_bins=MU, mean_separation=mean, devices=hardware)
    assert [({p.table for p in q.products}, bool(q.also)) for q in queries] == [
        ({"dd0"}, True),
        ({"rd0", "rr0"}, False),
    ]
    data = DATA if weighted else DATA | {"w": np.ones(90)}
    distances = np.linalg.norm(xyz(data)[:, None] - xyz(data), axis=2)
    moments, pairs = (cell_sums(data, data, mu_bins=MU, factor=f)[0] for f in (distances, 1))
    assert_allclose(result["mean_separation"], moments / pairs, rtol=1e-6)


def test_large_tables_are_counted_apart_to_the_same_result(monkeypatch):
    options = JACKKNIFE | {"pi_bins": PI, "join_randoms_below": 6}
    together = xi(DATA, RANDOMS, **options)
    monkeypatch.setattr(terms, "MOST_SHARED_CELLS", 0)
    np.testing.assert_equal(xi(DATA, RANDOMS, **options).datasets, together.datasets)


def test_terms_that_are_counted_apart_share_one_sort(monkeypatch):
    sizes, fill = [], Sorter.fill
    monkeypatch.setattr(terms, "MOST_SHARED_CELLS", 0)
    monkeypatch.setattr(Sorter, "fill", lambda *a: sizes.append(a[2].index.size) or fill(*a))
    xi(DATA, RANDOMS, **JACKKNIFE, mu_bins=MU, join_randoms_below=6, devices="cpu")
    assert sizes == [170 + 150, 90 + 170 + 150]  # the joined randoms, and then all the sets


def test_rr_is_reused_only_for_the_same_cells(tmp_path):
    options = WEIGHTED | {"mu_bins": MU, "join_randoms_below": 6, "theta_cut": 1}
    xi(OTHER, RANDOMS, output=tmp_path / "first.h5", **options)
    fresh = xi(DATA, RANDOMS, **options)
    options["reuse_rr"] = tmp_path / "first.h5"
    reused = xi(DATA, RANDOMS, **options)
    np.testing.assert_equal(reused.datasets, fresh.datasets)
    assert reused.timings["pairs"] == 90 * 89 + 2 * 90 * 320
    for change, cause in [
        ({"line_of_sight": "first"}, "the second axis"),
        ({"theta_cut": None}, "the θ cut"),
        ({"join_randoms_below": 10}, "the split into sets"),
    ]:
        with pytest.raises(InputError, match=f"differs from it in {cause}$"):
            xi(DATA, RANDOMS, **options | change)


def test_a_survey_resumes_between_its_terms_to_the_same_bits(hardware, tmp_path):
    words = np.random.default_rng(0).integers(2**63, size=90)
    options = JACKKNIFE | {"mu_bins": MU, "join_randoms_below": 6, "bitwise_weights": words}
    whole, count, queries, stop = xi(DATA, RANDOMS, **options), Coordinator.count, [], Event()

    def stop_at_the_third(pool, query, *rest):
        queries.append(query)
        if len(queries) == 3:
            stop.set()
        return count(pool, query, *rest)

    options |= {"output": tmp_path / "xi.h5"}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted, match="resumes"):
        patch.setattr("distpairs.jobs.context.Event", lambda: stop)
        patch.setattr(Coordinator, "count", stop_at_the_third)
        xi(DATA, RANDOMS, **options)
    resumed = xi(DATA, RANDOMS, **options, devices=hardware)
    np.testing.assert_equal(resumed.datasets, whole.datasets)
    assert resumed.timings["pairs"] == whole.timings["pairs"] - sum(
        query.pair_count for query in queries[:2]
    )


def test_empty_cells_are_named_or_skipped():
    options = WEIGHTED | {"mu_bins": 20, "theta_cut": 6}
    with pytest.warns(DistpairsWarning, match="multipoles is NaN in .*--skip-empty-cells"):
        assert np.isnan(xi(DATA, RANDOMS, **options)["poisson_sigma"][:, 0]).all()
    result = xi(DATA, RANDOMS, **options, skip_empty_cells=True)
    close(result["multipoles"][0], np.nanmean(result["xi"], axis=1))
    assert np.isfinite(result["poisson_sigma"]).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mu_bins": 4, "pi_bins": PI}, "either mu or pi"),
        ({"mu_bins": 4, "multipoles": [0, 1]}, "odd multipoles need signed"),
        ({"pi_bins": PI, "multipoles": 2}, "need bins of mu"),
        ({"mu_bins": "lin:0:2:4"}, "within -1 to 1"),
        ({"line_of_sight": "first"}, "needs a second axis"),
        ({"mu_bins": 4, "box": 50, "line_of_sight": "midpoint"}, "no observer"),
        ({"box": 50, "theta_cut": 1}, "no observer"),
        ({"shifted_randoms": OTHER, "estimator": "hamilton"}, "landy-szalay or natural"),
        ({"shifted_weights": "w"}, "needs shifted_randoms"),
        ({"join_randoms_below": 3}, "no bin lies below 3"),
        ({"cross_slices": True}, "two or more slices"),
        ({"realizations": 9}, "need bitwise_weights"),
        ({"bitwise_weights": "w"}, "must be whole numbers"),
        ({"angular_weights": np.ones((4, 3))}, "must have two columns"),
        ({"angular_weights": {"theta [arcsec]": [1, 2], "w": [2, 1]}}, "in degrees"),
    ],
)
def test_bad_input_is_refused_before_counting(options, cause, monkeypatch):
    monkeypatch.delattr(Coordinator, "count")
    with pytest.raises(InputError, match=cause):
        xi(DATA, RANDOMS, bins=S, **options)
