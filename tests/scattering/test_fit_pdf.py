"""Clusters and crystals against G(r)."""

import warnings

import numpy as np
import pytest
from periodictable.cromermann import fxrayatq
from scattering.answers import debye_pdf, fitted, gold_sphere

from distpairs import Atoms, DistpairsWarning, InputError, fit
from distpairs.scattering.fitting.display import table

pytestmark = pytest.mark.filterwarnings("error::distpairs.DistpairsWarning")

R, SIDE = np.arange(1.5, 16, 0.02), 4.0782
CELL = Atoms(np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) * SIDE / 2, "Au", box=SIDE)
RANGES = {"r_range": (1.5, 16), "q_range": (0, 40)}


def crystal_pdf(stretch, u, delta1=0.0, q_broad=0.0):
    """In real space, from the neighbours of one atom."""
    distances = np.linalg.norm(gold_sphere(19), axis=1)
    distances = stretch * distances[distances > 0]
    sigma = np.sqrt(2 * u * (1 - delta1 / distances + (q_broad * distances) ** 2))
    peaks = np.exp(-(((R[:, None] - distances) / sigma) ** 2) / 2) / (sigma * np.sqrt(2 * np.pi))
    return peaks @ (1 / distances) - 4 * np.pi * R * 4 / (stretch * SIDE) ** 3


def test_a_cluster_is_fitted_back_from_debyes_sum():
    positions, q = gold_sphere(6), np.linspace(1, 22, 2000)
    species = np.where(positions[:, 0] > 1, "Cu2+", "Au")
    f = np.array([fxrayatq(name, q) for name in species])
    u = np.where(species == "Au", 0.008, 0.02)
    curve = 0.7 * debye_pdf(1.02 * positions, f, u, R, q, delta2=3) * np.exp(-((0.05 * R) ** 2) / 2)
    model = Atoms(positions, species)
    result = fit((R, curve), model=model, r_range=(1.5, 16), q_range=(1, 22), q_damp=0.05)
    expected = {"scale": 0.7, "stretch": 1.02, "u.Au": 0.008, "u.Cu": 0.02, "delta2": 3}
    assert next(fitted(result)) == pytest.approx(expected, rel=2e-3)
    assert result.attributes["rw"] < 2e-3


def test_a_crystal_in_a_sphere_is_fitted_back():
    x = R / 30
    curve = crystal_pdf(0.985, 0.012, 0.8, 0.03) * (1 - 1.5 * x + 0.5 * x**3)
    vary = ["diameter=10:80", "delta1", "q_broad"]
    result = fit((R, curve), model=CELL, vary=vary, hold="delta2=0", q_damp=0, **RANGES)
    expected = {"scale": 1, "stretch": 0.985, "u.Au": 0.012, "delta1": 0.8, "q_broad": 0.03}
    assert next(fitted(result)) == pytest.approx(expected | {"diameter": 30}, rel=2e-3)
    assert result["cell_lengths"] == pytest.approx([0.985 * SIDE] * 3, rel=1e-5)
    assert result.attributes["form"] == "crystal within a sphere"
    assert len(result.plot().axes) == 2


def test_a_slanted_cell_with_vacancies_and_a_negative_length():
    vectors = np.array([[3.2, 0, 0], [-1.6, 2.77, 0], [0.4, 0, 5.2]])
    sites, shares = np.array([[0, 0, 0], [1 / 3, 2 / 3, 0.4]]) @ vectors, np.array([1, 0.8])
    b, u = shares * [-3.37, 5.8037], np.array([0.006, 0.015])  # Ti and O, in fm
    origins = np.mgrid[-8:9, -8:9, -5:6].reshape(3, -1).T @ vectors
    curve = -4 * np.pi * R * shares.sum() / np.linalg.det(vectors)
    for i, j in np.ndindex(2, 2):
        distances = np.linalg.norm(origins + sites[j] - sites[i], axis=1)
        distances, variance = distances[(distances > 0) & (distances < 18)], u[i] + u[j]
        peaks = np.exp(-((R[:, None] - distances) ** 2) / (2 * variance)) @ (1 / distances)
        curve += shares.sum() * b[i] * b[j] / b.sum() ** 2 * peaks / np.sqrt(2 * np.pi * variance)
    model = Atoms(sites, ["Ti", "O"], shares, vectors)
    result = fit((R, curve), model=model, radiation="neutron", hold="delta2=0", **RANGES)
    expected = {"scale": 1, "stretch": 1, "u.Ti": 0.006, "u.O": 0.015}
    assert next(fitted(result)) == pytest.approx(expected, rel=5e-3)
    assert result.attributes["rw"] < 2e-3


def test_structures_are_ranked_in_any_cell():
    vectors = CELL.positions[1:]
    models = [Atoms([[0, 0, 0]], "Au", box=2.88), Atoms([[0, 0, 0]], "Au", box=vectors)]
    result = fit((R, crystal_pdf(1, 0.01)), model=models, hold="delta2=0", **RANGES)
    assert result["ranking/names"].tolist() == ["2", "1"]
    assert result.attributes["rw"] == result["ranking/rw"][0] < 1e-3 < 0.5 < result["ranking/rw"][1]


def test_a_series_names_the_best_structure_of_each_row():
    models = [Atoms([[0, 0, 0]], "Ag", box=2.88), CELL]
    curves = [(R, crystal_pdf(stretch, 0.01)) for stretch in (1, 1.01)]
    result = fit(curves, model=models, hold="delta2=0", **RANGES)
    columns = table(result)
    assert columns["structure"].tolist() == ["2", "2"]
    assert columns["stretch"] == pytest.approx([1, 1.01], rel=1e-4)


def test_a_parameter_that_is_only_unsettled_is_not_said_to_be_at_a_bound():
    with pytest.warns(DistpairsWarning) as caught:
        fit((R, crystal_pdf(1, 0.01)), model=CELL, q_damp=5, hold="stretch=1", **RANGES)
    texts = " ".join(str(one.message) for one in caught)
    assert "do not settle u.Au, delta2" in texts and "at its bound" not in texts


def test_cadmium_selenide_agrees_with_diffpy(shared_data):
    ranges, folder = {"r_range": (1.5, 20), "q_range": (1, 20)}, shared_data / "pdf"
    result = fit(folder / "CdSe.gr", model=folder / "CdSe.xyz", q_damp=0.06, **ranges)
    expected = {"scale": 0.352, "stretch": 0.9942, "u.Cd": 0.0437, "u.Se": 0.0178, "delta2": 5.33}
    assert next(fitted(result)) == pytest.approx(expected, rel=0.01)
    assert result.attributes["rw"] == pytest.approx(0.103, rel=0.02)
    with pytest.warns(DistpairsWarning, match=r"1 to 1[89].* fits it best"):
        unaided = fit(folder / "CdSe.gr", model=folder / "CdSe.xyz", r_range=(1.5, 20))
    assert next(fitted(unaided)) == pytest.approx(expected | {"q_damp": 0.06}, rel=0.05)


def test_nickel_agrees_with_diffpy(shared_data):
    given = {"curve": shared_data / "pdf" / "Ni.gr", "model": shared_data / "structures" / "Ni.cif"}
    result = fit(**given, r_range=(1.5, 50), q_range=(0.1, 25), vary=["q_damp", "q_broad"])
    expected = {"scale": 0.437, "stretch": 1, "u.Ni": 0.00588, "delta2": 1.96, "q_damp": 0.0453}
    assert next(fitted(result)) == pytest.approx(expected | {"q_broad": 0.0168}, rel=0.01)
    assert result["cell_lengths"][0] == pytest.approx(3.5246, abs=2e-4)
    assert result.attributes["rw"] == pytest.approx(0.029, rel=0.03)
    plain = fit(**given)
    assert plain.attributes["q_range"] == (0.5, 25)  # as its header says
    assert next(fitted(plain))["q_damp"] == pytest.approx(0.0453, rel=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": "diameter", "q_damp": 0}, "give diameter=LOW:HIGH"),
        ({"vary": "diameter=5:90"}, "give --q-damp"),
        ({"vary": "u.Ag"}, "must be one of scale, stretch, u.Au"),
        ({"r_range": (20, 30)}, "holds no rows"),
        ({"r_range": (9, 3)}, "a lower and a higher r"),
        ({"solvent": "water"}, r"solvent does not apply to G\(r\)"),
        ({"curve": (R / 40, R), "r_range": (0, 1)}, "ends at r = 0.3995 Å, short of any bond"),
        ({"model": Atoms(CELL.positions, "Au"), "vary": "diameter=5:9"}, "taken as a cluster"),
    ],
)
def test_bad_fits_are_named(options, message):
    with pytest.raises(InputError, match=message):
        fit(**{"curve": (R, np.sin(R)), "model": CELL} | RANGES | options)


@pytest.mark.parametrize("q_max", [12, 17.5, 30])
def test_the_instrument_is_found_from_the_data(q_max):
    r, q = R[R < 12], np.linspace(1, q_max, 1500)
    positions = gold_sphere(6)
    f, u = np.ones((len(positions), len(q))), np.full(len(positions), 0.005)
    curve = debye_pdf(positions, f, u, r, q) * np.exp(-((0.06 * r) ** 2) / 2)
    with pytest.warns(DistpairsWarning, match="does not say what range of q"):
        result = fit((r, curve), model=Atoms(positions, "Au"), r_range=(1.5, 12), hold="delta2=0")
    assert result.attributes["q_range"][1] == pytest.approx(q_max, abs=0.4)
    expected = {"scale": 1, "stretch": 1, "u.Au": 0.005, "q_damp": 0.06}
    assert next(fitted(result)) == pytest.approx(expected, rel=0.03)


def test_a_misfit_that_sigma_hides_is_noted():
    curve = crystal_pdf(1, 0.01) * np.where(R < 8, 1, -1)
    with pytest.warns(DistpairsWarning, match=r"Rw is 0\.0.*, and 1.* without σ"):
        result = fit((R, curve, np.where(R < 8, 1, 1e3)), model=CELL, hold="delta2=0", **RANGES)
    plain = np.linalg.norm(curve - result["model"]) / np.linalg.norm(curve)
    assert result.attributes["plain_rw"] == pytest.approx(plain)


def test_the_summary_names_the_radiation_that_the_header_does(tmp_path):
    from distpairs.scattering.fitting.display import summary

    r, pair = np.arange(1, 100) / 20, Atoms([[0, 0, 0], [2, 0, 0]], ["Mn", "O"])
    rows = np.c_[r, -np.exp(-50 * (r - 2) ** 2)]
    np.savetxt(tmp_path / "a.gr", rows, header="PDF from PDFgetN\nQmin=0.5 Qmax=25")
    with warnings.catch_warnings(action="ignore"):
        result = fit(tmp_path / "a.gr", model=pair)
    assert summary(result)["radiation"] == "neutron"
    assert result["model"].min() < -0.5  # manganese's length is negative
