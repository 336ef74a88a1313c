import gemmi
import numpy as np
import pytest
from periodictable.cromermann import fxrayatq
from scattering.answers import direct_sum
from scipy.spatial.transform import Rotation

from distpairs import Atoms, InputError, scatter
from distpairs.scattering.options import ScatterOptions
from distpairs.scattering.solvent import LAYER, solvated_model
from distpairs.scattering.structures import frames_of

pytestmark = pytest.mark.filterwarnings("error::distpairs.DistpairsWarning")

Q = np.linspace(0, 0.5, 11)
ETHANOL = Atoms([[0, 0, 0], [1.52, 0, 0], [2.0, 1.35, 0]], ["C", "C", "O"])


def groups(atoms):
    found = {}
    for group in solvated_model([atoms], {}).clouds[0]:
        found[group.name] = found.get(group.name, 0) + group.amount * len(group.positions)
    return {name: count for name, count in found.items() if name != LAYER}


def ring(size, bond, pucker=0.0):
    angles, heights = 2 * np.pi * np.arange(size) / size, pucker * (-1) ** np.arange(size)
    radius = np.sqrt(bond**2 - 4 * pucker**2) / (2 * np.sin(np.pi / size))
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), heights])


def pyranose():
    """A chair of five carbons and an oxygen, with an equatorial hydroxyl on four of them."""
    chair = ring(6, 1.5, 0.25)
    outwards = chair * [1, 1, 0] / np.hypot(*chair[0, :2]) * 1.35 - chair * [0, 0, 1.8]
    return Atoms(np.vstack([chair, (chair + outwards)[1:5]]), list("OCCCCCOOOO"))


@pytest.mark.parametrize(
    ("atoms", "expected"),
    [
        (ETHANOL, {"CH3": 1, "CH2": 1, "OH": 1}),
        (Atoms(ring(6, 1.37), list("NCCCCC")), {"N": 1, "CH": 5}),
        (pyranose(), {"O": 1, "CH": 4, "CH2": 1, "OH": 4}),
        (Atoms([[0, 0, 0], [1.46, 0, 0], [2.62, 0, 0]], list("CCN")), {"CH3": 1, "C": 1, "N": 1}),
        (
            Atoms(
                [[-1.3, -0.75, 0], [0, 0, 0], [0, 1.23, 0], [1.15, -0.68, 0], [2.45, -0.02, 0]],
                list("CCONC"),
            ),
            {"CH3": 2, "C": 1, "O": 1, "NH peptide": 1},
        ),
        (
            Atoms([*ETHANOL.positions, [2.95, 1.3, 0], [0, 0, 5]], ["C", "C", "O", "H", "Zn"]),
            {"CH3": 1, "CH2": 1, "OH": 1, "Zn": 1},
        ),
        (Atoms([[0, 0, 0], [1.52, 0, 0], [-1, 0.4, 0]], list("CCD")), {"CD": 1, "C": 1}),
    ],
)
def test_a_ligand_gets_the_hydrogens_that_it_lacks(atoms, expected):
    assert groups(atoms) == expected


def test_lysozyme_has_its_formula_and_its_measured_scattering(shared_data):
    result = scatter(shared_data / "structures" / "6lyz.pdb", solvent="water", concentration=5)
    assert result.attributes["hydrogens"] == 959  # C613 H959 N193 O185 S10
    assert result.attributes["molecular_mass"] == pytest.approx(14_313, abs=3)
    # c M Δρ²/N_A, where a gram has 3.21e23 electrons in 0.72 mL.
    contrast = (3.21e23 - 0.72 * 3.34e23) * 2.818e-13
    assert result["intensity"][0] == pytest.approx(5e-3 * 14_313 * contrast**2 / 6.022e23, rel=0.15)
    assert result.units["intensity"] == "1/cm"
    bare = {"radiation": "neutron", "hydration": 0, "q": [0]}
    light, heavy = (scatter(result, d2o=share, **bare)["intensity"][0] ** 0.5 for share in (0, 1))
    assert light / (light + heavy) == pytest.approx(0.45, abs=0.02)  # where it is matched


def test_hydrogens_are_never_added_twice(shared_data):
    path = shared_data / "structures" / "1LCD.pdb"  # protein and DNA, with polar hydrogens
    atoms = frames_of(ScatterOptions(model=path, waters="drop"))[0]
    with_some, with_none = (
        scatter(one, solvent="water", q=[0]).attributes["hydrogens"]
        for one in (atoms, atoms.rows(atoms.species != "H"))
    )
    residues = [one for chain in gemmi.read_structure(str(path))[0] for one in chain]
    known = [gemmi.find_tabulated_residue(one.name) for one in residues]
    # As free acids, which lose two hydrogens in a chain; a phosphate and a carboxyl lose a third.
    expected = sum(one.hydrogen_count - 2 for one in known if one.is_standard())
    expected -= sum(one.name in ("ASP", "GLU", "HIS", "DA", "DC", "DG", "DT") for one in residues)
    assert with_some == pytest.approx(with_none, abs=3)
    assert with_none == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("radiation", ["xray", "neutron"])
def test_the_curve_is_the_direct_sum_and_needs_no_recount(radiation):
    layer = solvated_model([ETHANOL], {}).clouds[0][-1]
    nearest = np.linalg.norm(layer.positions[:, None] - ETHANOL.positions, axis=2).min(axis=1)
    assert nearest.min() > 3 and nearest.max() < 7

    c, o, h = (fxrayatq(name, Q) for name in "COH")
    density, hydroxyl, more = 0.334, h, {}
    if radiation == "neutron":
        c, o, h, hydroxyl = 6.647, 5.804, -3.741, -3.741 + 0.7 * 10.41
        density, more = -0.056 + 0.7 * 0.692, {"d2o": 0.7}
    volumes, bond = np.array([16.44 + 3 * 5.15, 16.44 + 2 * 5.15, 9.13 + 5.15]), np.sinc(Q / np.pi)
    own = np.array([c + 3 * h * bond, c + 2 * h * bond, o + hydroxyl * bond])
    swelling = 1.03**3 * np.exp(-(volumes.mean() ** (2 / 3)) * (1.03**2 - 1) * Q**2 / (4 * np.pi))
    blobs = density * np.exp(-np.outer(np.append(volumes, 29.9) ** (2 / 3), Q**2) / (4 * np.pi))
    f = [*(own - swelling * volumes[:, None] * blobs[:3])]
    f += [0.05 * layer.amount * blobs[3]] * len(layer.positions)

    first = scatter(ETHANOL, solvent="water", q=Q)
    result = scatter(first, radiation=radiation, excluded_volume=1.03, hydration=0.05, **more)
    expected = direct_sum(np.vstack([ETHANOL.positions, layer.positions]), Q, f)
    np.testing.assert_allclose(result["intensity"], expected, rtol=3e-3)
    assert result.timings["pairs"] == 0


def test_turning_a_molecule_changes_nothing():
    turned = Rotation.from_rotvec([0.3, 1, 2]).apply(ETHANOL.positions) + 7
    one, other = (scatter(a, solvent="water", q=Q) for a in (ETHANOL, Atoms(turned, list("CCO"))))
    np.testing.assert_allclose(one["intensity"], other["intensity"], rtol=1e-4)


def test_a_trace_is_refused():
    with pytest.raises(InputError, match="needs every heavy atom"):
        scatter(Atoms(ring(6, 3.8), "C"), solvent="water", q=Q)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"d2o": 0.5}, "d2o does not apply to atoms in vacuum"),
        ({"concentration": 1}, "concentration does not apply"),
        ({"solvent": "water", "box": 30}, "the model is periodic"),
        ({"solvent": "water", "radiation": "none"}, "needs X-rays or neutrons"),
        ({"solvent": "water", "model": None, "shape": "sphere:radius=9"}, "model of shapes"),
    ],
)
def test_a_solvent_that_cannot_be_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        scatter(**{"model": ETHANOL} | options)
    with pytest.raises(InputError, match="count the structure again"):
        scatter(scatter(ETHANOL, q=Q), solvent="water")


def test_heavy_water_needs_a_choice_of_radiation():
    xray = scatter(ETHANOL, solvent="water", q=Q)
    for model, options in (ETHANOL, {"solvent": "water"}), (xray, {}):
        with pytest.raises(InputError, match="--radiation neutron"):
            scatter(model, d2o=1, **options)
    neutron = scatter(xray, d2o=1, radiation="neutron")
    assert scatter(neutron, d2o=0.5).job["radiation"] == "neutron"
    np.testing.assert_allclose(scatter(neutron, radiation="xray")["intensity"], xray["intensity"])


@pytest.mark.parametrize(("name", "select"), [("6lyz.pdb", "backbone"), ("1LCD.pdb", "name P")])
def test_a_part_of_each_residue_takes_no_solvent(shared_data, name, select):
    with pytest.raises(InputError, match="needs every heavy atom"):
        scatter(shared_data / "structures" / name, select=select, solvent="water")
