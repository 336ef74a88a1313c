"""Form factors, and the curves that follow from I(q)."""

import numpy as np
import pytest
from periodictable.cromermann import fxrayatq
from scattering.answers import direct_sum, gold_sphere

from distpairs import Atoms, DistpairsWarning, InputError, read_result, scatter
from distpairs.scattering.atoms import atomic_model

WATER = [[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]]
Q = np.linspace(0, 20, 81)


def amplitude(species, q=0.0, **options):
    return np.sqrt(scatter(Atoms([[0, 0, 0]], species), q=[q], **options)["intensity"][0])


def mixture():
    rng = np.random.default_rng(0)
    return Atoms(rng.uniform(0, 9, (60, 3)), rng.choice(["C", "Fe3+", "O"], 60))


def test_gold():
    assert amplitude("Au", 1) == pytest.approx(76.47, abs=0.005)
    pair = scatter(Atoms([[0, 0, 0], [2.9, 0, 0]], "Au"), q=[0])
    assert pair["intensity"][0] == pytest.approx(24_943, abs=1)
    assert pair.attributes["radius_of_gyration"] == pytest.approx(1.45)
    assert "vacuum" in pair.attributes["medium"]


@pytest.mark.parametrize(
    ("name", "electrons"),
    [("Fe3+", 23), ("FE+2", 24), ("Cl-", 18), ("na+", 10), ("57Fe", 26), ("D", 1), ("Fe2", 26)],
)
def test_ions_and_isotopes_have_their_electrons(name, electrons):
    assert amplitude(name) == pytest.approx(electrons, abs=0.03)


def test_an_ion_with_no_form_factor_makes_all_atoms_neutral():
    with pytest.warns(DistpairsWarning, match="C4-"):
        result = scatter(Atoms([[0, 0, 0], [2, 0, 0]], ["Si4+", "C4-"]), q=[0])
    assert np.sqrt(result["intensity"][0]) == pytest.approx(20, abs=0.02)


@pytest.mark.parametrize(
    ("names", "species", "length"), [("OHH", {}, 1.68), ("ODD", {}, 19.14), ("OHH", "H=D", 19.14)]
)
def test_neutrons_on_light_and_heavy_water(names, species, length):
    result = scatter(Atoms(WATER, list(names)), q=[0], radiation="neutron", species=species)
    assert np.sqrt(result["intensity"][0]) == pytest.approx(length, abs=0.005)


def test_neutron_lengths_keep_their_sign():
    result = scatter(Atoms(WATER[:2], ["58Ni", "62Ni"]), q=[0], radiation="neutron")
    assert np.sqrt(result["intensity"][0]) == pytest.approx(14.4 - 8.7, abs=0.05)


def test_partials_structure_factor_and_debye_waller_factors():
    atoms, b = mixture(), {"C": 0.5, "Fe": 2.0}
    result = scatter(atoms, q=Q, b_factor=b, accuracy=1e-6)
    f = np.array([fxrayatq(name, Q) for name in atoms.species])
    each_b = np.array([b.get(name[:2], 0) for name in atoms.species])
    damped = f * np.exp(-np.outer(each_b, Q**2) / (16 * np.pi**2))
    exact = direct_sum(atoms.positions, Q, damped) + (f**2 - damped**2).sum(axis=0)
    np.testing.assert_allclose(result["intensity"], exact, rtol=1e-6)

    s = 1 + (exact / len(f) - (f**2).mean(axis=0)) / f.mean(axis=0) ** 2
    np.testing.assert_allclose(result["sq"], s, atol=1e-5)
    np.testing.assert_allclose(result["fq"], Q * (s - 1), atol=1e-4)

    partials = dict(zip(result["partials/pairs"], result["partials/intensity"], strict=True))
    oxygen = atoms.species == "O"
    alone = direct_sum(atoms.positions[oxygen], Q, f[oxygen])
    np.testing.assert_allclose(partials["O-O"], alone, rtol=1e-5)
    np.testing.assert_allclose(sum(partials.values()), exact, rtol=1e-6)


def test_pr_and_radius_of_gyration():
    atoms = mixture()
    result = scatter(atoms, q=[0], r_step=0.1)
    f = np.array([fxrayatq(name, 0.0) for name in atoms.species])
    centred = atoms.positions - f @ atoms.positions / f.sum()
    expected = np.sqrt(f @ (centred**2).sum(axis=1) / f.sum())
    assert result.attributes["radius_of_gyration"] == pytest.approx(expected, rel=1e-6)
    assert result["pr"].sum() * 0.1 == pytest.approx(f.sum() ** 2 - f @ f)


def test_reduced_pdf_matches_its_closed_form_even_from_two_values_of_q():
    first, last, d = 0.5, 25, 40.0
    result = scatter(Atoms([[0, 0, 0], [d, 0, 0]], "Ni"), q=[first, last], q_damp=0.03)
    r = result["pdf/r"]

    def primitive(q):
        return q * (np.sinc(q * (r - d) / np.pi) - np.sinc(q * (r + d) / np.pi)) / (np.pi * d)

    expected = (primitive(last) - primitive(first)) * np.exp(-((0.03 * r) ** 2) / 2)
    np.testing.assert_allclose(result["pdf/G"], expected, atol=1e-5 * expected.max())


def test_q_in_other_units():
    atoms, angles = mixture(), np.array([10.0, 60.0, 180.0])
    q = 4 * np.pi * np.sin(np.radians(angles / 2)) / 1.54
    plain = scatter(atoms, q=q)
    by_angle = scatter(atoms, q=angles, q_unit="2theta", wavelength=1.54)
    by_nm = scatter(atoms, q=10 * q, q_unit="1/nm")
    for other in (by_angle, by_nm):
        np.testing.assert_allclose(other["q"], q)
        np.testing.assert_allclose(other["intensity"], plain["intensity"])
    np.testing.assert_allclose(by_angle["two_theta"], angles)


def test_a_stored_result_gives_new_radiation_and_q_with_no_recount(tmp_path):
    atoms, first, second = mixture(), tmp_path / "first.h5", tmp_path / "second.h5"
    scatter(atoms, q="0:25:10", b_factor=1, output=first)
    scatter(first, radiation="neutron", output=second)
    again = scatter(read_result(second), q=Q)
    assert again.timings["pairs"] == 0
    fresh = scatter(atoms, q=Q, radiation="neutron", b_factor=1)
    np.testing.assert_allclose(again["intensity"], fresh["intensity"], rtol=1e-3)
    with pytest.raises(InputError, match="bin_width does not apply to an earlier result"):
        scatter(first, bin_width=0.1)


def test_bare_positions_are_no_atoms():
    with pytest.raises(InputError, match=r"Atoms\(positions, species\), not numpy.ndarray"):
        scatter(np.zeros((2, 3)), radiation="neutron")


def test_a_stored_result_says_when_its_bins_are_too_coarse():
    coarse = scatter(Atoms(gold_sphere(12, 0.001), "Au"), q="0:0.5:10")
    with pytest.warns(DistpairsWarning, match="count the model itself again"):
        scatter(coarse, q="0:40:100")


@pytest.mark.parametrize(
    ("species", "options", "message"),
    [
        ("Qq", {}, "'Qq' is not an element"),
        ("C", {"q": [80]}, "form factors end at"),
        ("C", {"q": [-1]}, "negative"),
        ("99C", {"radiation": "neutron"}, "no neutron scattering length for 99C"),
        ("C", {"species": "H=D"}, "model has only C"),
        ("C", {"b_factor": "C=-1"}, "from 0 up"),
        ("C", {"q": [10], "q_unit": "2theta"}, "wavelength"),
        ("C", {"points": 100}, "points does not apply to atoms"),
        ("C", {"frames": 2}, "frames 1 to 1"),
        ("Au", {"r_step": 1e-9}, "r_max / r_step is 5e"),
    ],
)
def test_bad_options_are_named(species, options, message):
    with pytest.raises(InputError, match=message):
        scatter(Atoms([[0, 0, 0]], species), **options)


@pytest.mark.parametrize("header", ["q (1/nm)", "q_nm^-1", "q\n1/nm"])
def test_the_unit_of_a_file_of_q_is_not_passed_over(tmp_path, header):
    (path := tmp_path / "q.txt").write_text(f"{header}\n1\n2\n")
    with pytest.raises(InputError, match="--q-unit 1/nm"):
        scatter(mixture(), q=path)
    assert scatter(mixture(), q=path, q_unit="1/nm")["q"].tolist() == [0.1, 0.2]


def test_decimal_commas_in_a_file_of_q_do_not_pass_for_two_columns(tmp_path):
    (tmp_path / "q.csv").write_text("0,1\n0,2\n1,5\n")
    with pytest.raises(InputError, match="decimal commas"):
        scatter(mixture(), q=tmp_path / "q.csv")


def test_a_strong_absorber_scatters_by_its_whole_length():
    q, pair = np.array([0.0, 1.0]), Atoms([[0, 0, 0], [0, 0, 2.4]], ["Sm", "O"])
    with pytest.warns(DistpairsWarning, match="Sm absorbs neutrons"):
        found = scatter(pair, q=q, radiation="neutron")["intensity"]
    sm, o = 0.80 - 1.65j, 5.803  # Sears, Neutron News 3, 26 (1992)
    expected = abs(sm) ** 2 + o**2 + 2 * sm.real * o * np.sinc(2.4 * q / np.pi)
    np.testing.assert_allclose(found, expected, rtol=0.012)


@pytest.mark.parametrize("count", range(2, 16))
def test_atoms_may_coincide(count):
    result = scatter(Atoms(np.zeros((count, 3)), "C"), q=[0], radiation="none", bin_width=0.01)
    assert result["intensity"][0] == pytest.approx(count**2)


def test_many_occupancies_keep_the_order_that_stored_checkpoints_know():
    rng = np.random.default_rng(0)
    positions, occupancies = rng.normal(0, 9, (60, 3)), rng.integers(1, 41, 60) / 40
    atoms = Atoms(positions, np.full(60, "Au"), occupancies=occupancies)
    rising = [positions[occupancies == one] for one in np.unique(occupancies)]
    (points,) = atomic_model([atoms]).point_sets
    np.testing.assert_array_equal(points.positions, np.concatenate(rising))
