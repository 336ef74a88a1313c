"""A user's own scatterers, against the sum over every pair."""

import gemmi
import h5py
import numpy as np
import pytest
from scattering.answers import ball, direct_sum, fitted

from distpairs import InputError, fit, read_result, scatter
from distpairs.cli import main

Q = np.linspace(0.004, 0.6, 40)


def cloud(size, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(0, 15, (size, 3)), rng


def voxels(side, spacing=2.0):
    return (np.mgrid[:side, :side, :side].reshape(3, -1).T - (side - 1) / 2) * spacing


def assert_accurate(result, positions, weights):
    exact = direct_sum(positions, result["q"], weights)
    np.testing.assert_allclose(result["intensity"], exact, rtol=1e-3)
    assert (np.abs(result["intensity"] - exact) <= result["error_bound"]).all()
    assert result.attributes["estimated_error"] <= 1e-3


WEIGHTS = {
    "none": lambda rng, n: None,
    "two": lambda rng, n: rng.choice([-1.0, 1.0], n),
    "sixteen": lambda rng, n: rng.choice(np.arange(16) - 9.5, n),
    "each": lambda rng, n: rng.normal(size=n),
    "heavy-tailed": lambda rng, n: rng.standard_cauchy(n) * 1e-6,
}


@pytest.mark.parametrize("where", ["mean", "centre"])
@pytest.mark.parametrize("sort", WEIGHTS)
def test_random_signed_points(sort, where, device):
    positions, rng = cloud(700)
    weights = WEIGHTS[sort](rng, len(positions))
    result = scatter(positions, weights=weights, q=Q, bin_distance=where, devices=device)
    assert_accurate(result, positions, weights)


@pytest.mark.parametrize("others", [3, 500])
def test_weights_that_a_sample_misses(others):
    positions, rng = cloud(1200)
    weights = np.ones(1200)
    weights[1 : 2 * others : 2] = rng.normal(size=others)
    weights[::10] = 0
    result = scatter(positions, weights=weights, q=Q)
    assert_accurate(result, positions, weights)
    assert result.attributes["points"] == 1080


@pytest.mark.parametrize("smooth", [False, True])
def test_a_lattice_of_voxels(smooth, device):
    positions = voxels(11)
    r = np.linalg.norm(positions * [1, 1.1, 1.3] + 0.1, axis=1)
    weights = np.cos(r / 3) * np.exp(-((r / 8) ** 2)) if smooth else (r < 6) * -2.0 + (r < 11)
    result = scatter(positions, weights=weights, q=5 * Q, devices=device)
    assert_accurate(result, positions, weights)
    assert result.timings["pairs"] < len(positions) ** 2 / 2  # one count


@pytest.mark.mpi
@pytest.mark.parametrize("lattice", [False, True])
def test_ranks_give_the_same_curve(lattice, device):
    from mpi4py import MPI

    positions, rng = cloud(11**3)
    positions, weights = voxels(11) if lattice else positions, rng.normal(size=11**3)
    result = scatter(positions, weights=weights, q=Q, devices=device, comm=MPI.COMM_WORLD)
    assert_accurate(result, positions, weights)


def test_few_weights_are_counted_as_labels_and_many_as_one_query(monkeypatch):
    from distpairs.scattering import histograms

    made, original = [], histograms.distance_queries
    monkeypatch.setattr(
        histograms, "distance_queries", lambda *a, **k: made.extend(original(*a, **k)) or made[-1:]
    )
    positions, rng = cloud(5000)
    for weights in rng.choice([-1, 2, 3], 5000), rng.normal(1, 1, 5000):
        scatter(positions, weights=weights, q=Q)
    assert [query.terms for query in made] == [[], ["weight"]]


def test_parts_contrasts_and_the_self_term_need_no_recount(tmp_path):
    positions, rng = cloud(300)
    weights, labels = rng.choice([-1, 0.5, 2], 300), rng.choice(["b", "a"], 300)
    scatter(positions, weights=weights, labels=labels, q=Q, output=tmp_path / "a.h5")
    first = read_result(tmp_path / "a.h5")
    assert first["partials/pairs"].tolist() == ["a-a", "a-b", "b-b"]
    of_a = direct_sum(positions, Q, weights * (labels == "a"))
    np.testing.assert_allclose(first["partials/intensity"][0], of_a, rtol=1e-3)
    integral = first["pr"].sum() * (first["r"][1] - first["r"][0])
    assert integral == pytest.approx(weights.sum() ** 2 - weights @ weights, rel=1e-3)

    other = scatter(tmp_path / "a.h5", contrasts={"a": -3}, self_term=False)
    weights = weights * np.where(labels == "a", -3, 1)
    exact = direct_sum(positions, Q, weights) - weights @ weights
    np.testing.assert_allclose(other["intensity"], exact, atol=1e-3 * weights @ weights)
    np.testing.assert_array_equal(scatter(other)["intensity"], other["intensity"])
    assert other.timings["pairs"] == 0


def test_the_published_core_and_shell():
    points = np.random.default_rng(0).uniform(-108, 108, (30_000, 3))
    r = np.linalg.norm(points, axis=1)
    weights = np.select([r < 54, r < 108], [-0.08, 0.07]) * 216**3 / len(points)
    result = scatter(points, weights=weights, self_term=False, q=Q / 4)
    exact = (0.07 * ball(Q / 4, 108) - 0.15 * ball(Q / 4, 54)) ** 2
    np.testing.assert_allclose(result["intensity"], exact, atol=0.05 * exact.max())


@pytest.mark.parametrize("form", ["csv", "semicolons", "bare", "xyz", "h5", "dict", "rows"])
def test_a_table_in_any_form(form, tmp_path):
    positions, rng = cloud(50)
    weights = rng.normal(size=50)
    rows, path = np.column_stack([positions, weights]), tmp_path / "a.csv"
    model, column = dict(zip("xyzw", rows.T, strict=True)), "w"
    if form in ("csv", "semicolons"):
        separator, header = (",", "x,y,z,w") if form == "csv" else (";", "X;Y;Z;W")
        np.savetxt(model := path, rows, delimiter=separator, header=header, comments="")
    elif form in ("bare", "xyz"):
        np.savetxt(model := path.with_suffix(".dat" if form == "bare" else ".xyz"), rows)
        column = 4
    elif form == "h5":
        with h5py.File(path.with_suffix(".h5"), "w") as file:
            file.update(model)
        model = path.with_suffix(".h5")
    elif form == "rows":
        model, column = positions.tolist(), weights.tolist()
    assert_accurate(scatter(model, weights=column, q=Q), positions, weights)


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 1, 2)])
def test_a_map_that_is_part_of_a_skew_cell(order, tmp_path):
    density = np.random.default_rng(0).normal(0.4, 0.1, (5, 6, 7)).astype("f4")
    cell, intervals = gemmi.UnitCell(20, 33, 30, 90, 105, 90), (10, 12, 20)
    stored = gemmi.Ccp4Map()
    stored.grid = gemmi.FloatGrid(density, cell, gemmi.SpaceGroup("P 1"))
    stored.update_ccp4_header()
    for word, value in zip((8, 9, 10, 17, 18, 19), (*intervals, *order), strict=True):
        stored.set_header_i32(word, value)
    stored.write_ccp4_map(str(path := tmp_path / "a.mrc"))

    steps = np.zeros((density.size, 3))
    steps[:, np.subtract(order, 1)] = np.indices(density.shape).reshape(3, -1).T
    positions = np.array(
        [cell.orthogonalize(gemmi.Fractional(*s)).tolist() for s in steps / intervals]
    )
    volume, density = cell.volume / np.prod(intervals), density.ravel().astype(float)
    assert_accurate(scatter(path, q=Q), positions, density * volume)
    cut = scatter(path, weights="density - 0.334", where="density > 0.3", q=Q)
    assert_accurate(cut, positions, (density - 0.334) * (density > 0.3) * volume)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"contrast": [1, 2]}, {}, "give --weights COL"),
        ({}, {"weights": [0, 0]}, "every weight"),
        ({}, {"weights": [1, np.nan]}, "NaN"),
        ({}, {"weights": [1, 2, 3]}, "length"),
        ({}, {"labels": ["a"]}, "length"),
        ({}, {"solvent": "water"}, "solvent does not apply to a model of points"),
        ({}, {"labels": ["a", "b"], "contrasts": "c=1"}, "has only a, b"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(InputError, match=message):
        scatter({"x": [0, 1], "y": [0, 0], "z": [0, 0]} | table, **options)


@pytest.mark.parametrize("self_term", [True, False])
def test_a_fit_finds_a_contrast_and_a_stretch(self_term, device):
    positions, rng = cloud(400)
    weights, is_core = rng.uniform(0.5, 1.5, 400), np.linalg.norm(positions, axis=1) < 18
    true, q = weights * np.where(is_core, -0.7, 1) * 1.06**3, Q / 3
    curve = direct_sum(1.06 * positions, q, true) - (not self_term) * true @ true
    result = fit(
        (q, 3 * curve + 50, 0.01 * np.abs(curve) + 1),
        model=positions.tolist() if self_term else positions,
        weights=weights,
        labels=np.where(is_core, "core", "shell"),
        self_term=self_term,
        vary=["core.contrast=-2:1", "stretch"],
        devices=device,
    )
    values, _ = fitted(result)
    expected = {"scale": 3, "background": 50, "core.contrast": -0.7, "stretch": 1.06}
    assert values == pytest.approx(expected, rel=2e-3)


def test_a_fit_of_points_names_no_radiation(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    positions, _ = cloud(50)
    curve = direct_sum(positions, Q)
    np.savetxt("sans.dat", np.column_stack([Q, curve, 0.01 * curve]))
    np.savetxt("beads.csv", positions, delimiter=",", header="x,y,z", comments="")
    assert main(["fit", "sans.dat", "--model", "beads.csv", "-o", "fit.h5"]) == 0
    printed = capsys.readouterr().out
    assert "50 points" in printed and "xray" not in printed


def test_an_ensemble_keeps_its_curves_and_any_table_is_exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models = [cloud(60, seed)[0] * size for seed, size in enumerate((0.5, 1.5))]
    curves = np.array([direct_sum(one, Q) for one in models])
    mixture = [0.3, 0.7] @ curves
    result = fit((Q, mixture, 0.01 * mixture), model=models, background=0, output="a.h5")
    order = result["ranking/names"].astype(int) - 1
    np.testing.assert_allclose(result["ranking/curves"], curves[order], rtol=1e-3)
    np.testing.assert_allclose(
        result["ranking/weights"] @ result["ranking/curves"], result["model"]
    )
    bars = result.plot().axes[-1]
    assert [bar.get_width() for bar in bars.patches] == pytest.approx([0.7, 0.3], abs=1e-3)

    line = "show a.h5 --csv a.csv --table q ranking/curves --plot a.svg --x-scale linear"
    assert main(line.split()) == 0
    table = np.genfromtxt("a.csv", delimiter=",", names=True)
    np.testing.assert_allclose(table["rankingcurves_1"], curves[0], rtol=1e-3)
    assert main(["show", "a.h5", "--csv", "a.csv"]) == 0


@pytest.mark.parametrize("header", ["x [nm],y [nm],z [nm]", "x_nm,y_nm,z_nm"])
def test_a_stated_unit_is_converted(header, tmp_path):
    positions, _ = cloud(20)
    np.savetxt(path := tmp_path / "a.csv", positions / 10, delimiter=",", header=header)
    assert_accurate(scatter(path, q=Q), positions, None)


def test_a_curve_is_not_taken_for_points(tmp_path):
    np.savetxt(path := tmp_path / "a.dat", np.column_stack([Q, 1 / Q, Q]))
    with pytest.raises(InputError, match="--weights none"):
        scatter(path)


def test_one_point():
    assert scatter([[1, 2, 3]], weights=[-3])["intensity"] == pytest.approx(9)


def test_a_shape_takes_numbers_as_people_type_them():
    result = scatter(shape="sphere:radius=20.,contrast=-.33,shells=[{thickness=.5e1}]", points=80)
    (shape,) = result.job["shape"]
    assert (shape["radius"], shape["contrast"], shape["shells"][0]["thickness"]) == (20, -0.33, 5)
