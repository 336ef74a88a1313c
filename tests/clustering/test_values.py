"""Results as values, against counts that were made in those bins, and for other programs."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from clustering.catalogues import field
from clustering.surveys import MU, PI, S, cell_sums, close, cube, multipoles, without
from numpy.testing import assert_allclose, assert_array_equal

from distpairs import (
    InputError,
    average,
    combine,
    export,
    read_result,
    rebin,
    wtheta,
    xi,
)
from distpairs.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:the covariance of")

DATA, RANDOMS = cube(120, 1), [cube(250, 2), cube(230, 3)]
FINE = {"bins": "lin:2:18:8", "weights": "w"}
RELEASED = Path(__file__).parents[1] / "released" / "results"


def assert_same(found, expected, names=None):
    assert names or found.datasets.keys() == expected.datasets.keys()
    for name in names or expected.datasets:
        assert_allclose(found[name], expected[name], rtol=2e-6, atol=1e-8, err_msg=name)


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"regions": "stripe", "mean_separation": "weighted", "join_randoms_below": 6},
        {"regions": "stripe", "slices": "mass:0,0.5,1", "cross_slices": True},
        {"shifted_randoms": cube(200, 4), "mean_separation": True},
        {"randoms": None, "box": 40, "data": DATA | {a: 2 * DATA[a] for a in "xyz"}},
    ],
)
def test_rebinning_is_counting_in_those_bins(more):
    given = {"data": DATA, "randoms": RANDOMS} | FINE | more
    fine, coarse = xi(**given, mu_bins="lin:-1:1:8"), xi(**given | {"bins": S}, mu_bins=MU[1:])
    assert_same(rebin(fine, bins=S, mu_bins=MU[1:]), coarse)
    assert_same(rebin(rebin(fine, within=(1, 15), factor=2), mu_bins=MU[1:]), coarse)


@pytest.mark.parametrize("regions", [None, "stripe"])
def test_signed_bins_fold(regions):
    signed, folded = (xi(DATA, RANDOMS, **FINE, pi_bins=e, regions=regions) for e in (PI, [0, 4]))
    errors = ["covariance", "cell_sigma"] if regions else ["poisson_sigma", "cell_poisson_sigma"]
    assert_same(rebin(signed, pi_bins=[0, 4]), folded, ["xi", "wp", *errors])


def test_a_bin_across_the_join_adds_the_fractions():
    fine = xi(DATA, RANDOMS, **FINE, join_randoms_below=4, regions="stripe")
    fine_rr, wide_rr = (
        r["weighted/rr"] / r["normalisation/rr"] for r in (fine, rebin(fine, factor=4))
    )
    close(wide_rr, fine_rr.reshape(2, 4).sum(axis=1))


def test_estimator_and_scheme_are_chosen_anew():
    options = {"estimator": "hamilton", "scheme": "simple"}
    sky = {"data": field(200, 1), "randoms": field(500, 2), "bins": "log:0.5:4:3", "jackknife": 5}
    assert_same(rebin(wtheta(**sky), **options), wtheta(**sky, **options))


def test_released_results_are_values_too():
    for name in ("xi", "wtheta"):
        old = read_result(RELEASED / f"{name}.h5")
        assert_same(rebin(old), old)
    new, old = rebin(RELEASED / "xi-box.h5"), read_result(RELEASED / "xi-box.h5")
    assert "without the weights" in new.notes[0]
    assert_allclose([new["xi"], new["poisson_sigma"]], [old["xi"], old["sigma"]], 2e-6)


def test_caps_are_scaled_to_their_dd_and_added():
    caps = [(DATA, RANDOMS[0]), (cube(60, 5), cube(400, 6))]
    options = {"bins": S, "weights": "w", "mu_bins": MU}
    found = combine(xi(*cap, **options, regions="stripe", mean_separation=True) for cap in caps)

    def expected(keeps):
        sums = np.zeros((2, 4, 3, 4))
        for (d, r), keep in zip(caps, keeps, strict=True):
            size = d["w"].sum() ** 2 - (d["w"] ** 2).sum()
            for k, (a, b) in enumerate([(d, d), (d, r), (r, d), (r, r)]):
                cells, kept = cell_sums(a, b, mu_bins=MU, keep=keep)
                sums[:, k] += np.array(np.broadcast_arrays(cells, kept)) * (
                    size / cell_sums(a, b, mu_bins=MU)[1]
                )
        dd, dr, rd, rr = sums[0] / sums[1]
        return multipoles((dd - dr - rd) / rr + 1, MU)

    close(found["multipoles"], expected([None, None]))
    close(found["jackknife/samples"][4], expected([None, without(1, regions=6)]))
    assert found["jackknife/labels"][4] == "2/1"
    assert found.attributes["data_rows"] == found["points"] == 180
    assert ((S[:-1] < found["mean_separation"].T) & (S[1:] > found["mean_separation"].T)).all()


def test_two_equal_caps_halve_the_poisson_variance():
    one = xi(DATA, RANDOMS, bins=S, join_randoms_below=6)
    with pytest.raises(InputError, match="result 2 has the very values of result 1"):
        combine([one, one])
    two = combine([one, replace(one, datasets=one.datasets | {"xi": one["xi"] + 1})])
    close(two["xi"], one["xi"])
    assert_allclose(two["poisson_sigma"] ** 2, one["poisson_sigma"] ** 2 / 2, rtol=1e-5)


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    options = FINE | {"mu_bins": 4, "regions": "stripe", "mean_separation": True}
    mocks = [xi(cube(100, k), RANDOMS, **options, output=f"{k}.h5") for k in (10, 11, 12)]
    narrow = [rebin(mock, within=(6, 14), factor=2, multipoles=[0, 2]) for mock in mocks]

    def run(line):
        assert main(f"{line} -o out.h5".split()) == 0
        capsys.readouterr()
        assert main(["show", "out.h5", "--plot", "out.svg", "--csv", "-"]) == 0
        result, table = read_result("out.h5"), csv.DictReader(capsys.readouterr().out.splitlines())
        assert [float(row["xi_2"]) for row in table] == result["multipoles"][1].tolist()
        return result

    flags = "--within 6 14 --factor 2 --multipoles 0 2"
    assert_same(run(f"rebin 10.h5 {flags}"), narrow[0])
    assert_array_equal(run("combine 10.h5 11.h5")["covariance"], combine(mocks[:2])["covariance"])
    mean = run(f"average 10.h5 11.h5 12.h5 {flags}")
    close(mean["covariance"], np.cov([mock["multipoles"].ravel() for mock in narrow], rowvar=False))
    close(mean["cell_sigma"], np.std([mock["xi"] for mock in narrow], axis=0, ddof=1))
    for name, own in (
        ("xi", "xi"),
        ("multipoles", "multipoles"),
        ("mocks/jackknife_covariance", "covariance"),
    ):
        close(mean[name], np.mean([mock[own] for mock in narrow], axis=0))
    assert main(["rebin", "10.h5", "-o", "10.h5"]) == 2


def test_the_plot_has_scaled_values_and_the_map_of_two_axes():
    for axis, name, power in ({"mu_bins": 4}, "multipoles", 2), ({"pi_bins": PI}, "wp", 1):
        result = xi(DATA, RANDOMS, bins=S, **axis)
        values, cells = result.plot().axes[:2]
        expected = np.atleast_2d(result[name])[0] * np.array([4, 8, 12]) ** power
        close(values.lines[0].get_ydata().astype(float), expected)
        assert cells.collections[0].get_array().shape == (4, 3)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda r: rebin(r, bins=[2, 5]), "5 is no edge of the result"),
        (lambda r: rebin(r, factor=3), "does not divide the 8 bins"),
        (lambda r: rebin(r, within=(3, 5)), "no whole bin"),
        (lambda r: rebin(r, mu_bins=MU), "-1 is no edge"),
        (lambda r: rebin(r, pi_bins=PI), "no bins of pi"),
        (lambda r: rebin(r, scheme="mean"), "needs regions"),
        (lambda r: rebin(RELEASED / "count.h5"), "is of count"),
        (lambda r: combine([r]), "two or more"),
        (
            lambda r: combine([r, rebin(r, factor=2)]),
            "result 2 differs from the first in its edges",
        ),
        (lambda r: combine([r, xi(DATA, RANDOMS, **FINE, mu_bins=2, jackknife=3)]), "its scheme"),
        (lambda r: rebin(average([r, xi(DATA, RANDOMS[0], **FINE, mu_bins=2)])), "keeps no sums"),
        (lambda r: export(r, "a.txt"), "end the name"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make(xi(DATA, RANDOMS, **FINE, mu_bins=2))


def test_sacc_opens_the_export(tmp_path):
    sacc = pytest.importorskip("sacc")
    options = {"regions": "stripe", "slices": "mass:0,0.5,1", "cross_slices": True}
    result = xi(DATA, RANDOMS, bins=S, mu_bins=4, **options, output=tmp_path / "xi.h5")
    assert main(["export", str(tmp_path / "xi.h5"), "-o", str(tmp_path / "xi.sacc")]) == 0
    opened = sacc.Sacc.load_fits(str(tmp_path / "xi.sacc"))
    chosen = opened.indices(tracers=("data_0", "data_1"), ell=2)
    assert_array_equal(opened.mean[chosen], result["multipoles"][2, 1])
    assert_array_equal(
        opened.covariance.dense[np.ix_(chosen, chosen)], result["covariance"][21:24, 21:24]
    )

    result = wtheta(field(200, 1), field(500, 2), bins=[1, 2, 3])
    export(result, tmp_path / "w.fits")
    opened = sacc.Sacc.load_fits(str(tmp_path / "w.fits"))
    theta, w = opened.get_theta_xi(sacc.standard_types.galaxy_density_xi, "data_0", "data_0")
    assert (theta.tolist(), w.tolist()) == ([90, 150], result["w"].tolist())
    assert not opened.has_covariance()
