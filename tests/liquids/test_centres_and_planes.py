"""Centres of mass, planes and open cells, against plain NumPy."""

import numpy as np
import pytest
from liquids.simulations import SKEWED, cell_of, pairs_by_brute_force, water

from distpairs import InputError, rdf
from distpairs.io.molecules import Molecules

EDGES = np.linspace(0.01, 5, 11)


def split_water():
    """A Universe whose molecules the box has split, and each frame's true centres and cell."""
    universe, masses, truth = water(), np.array([15.999, 1.008, 1.008]), []
    for step in universe.trajectory:
        cell = cell_of(step)
        truth.append((masses @ step.positions.reshape(-1, 3, 3) / masses.sum(), cell))
        step.positions[:] = step.positions @ np.linalg.inv(cell) % 1 @ cell
    return universe, truth


@pytest.mark.parametrize("centres", ["residue", "molecule"])
def test_centres_are_those_of_whole_molecules(centres):
    universe, truth = split_water()
    universe.residues[40:].resnames = "HEAVY"
    result = rdf(universe, bins=EDGES, centres=centres)
    assert (result["labels"].tolist(), result["atoms"].tolist()) == (["HEAVY", "SOL"], [20, 40])
    wanted = sum(pairs_by_brute_force(p[40:], p[:40], cell, EDGES) for p, cell in truth)
    np.testing.assert_array_equal(result["counts"][0, 1], wanted)
    around = rdf(universe, bins=EDGES, centres=centres, select="resname HEAVY", other_select="all")
    np.testing.assert_array_equal(around["counts"][0, 1], wanted)
    assert around["pairs"].tolist() == [[20 * 19, 20 * 40]]


def test_a_centre_is_that_of_the_selected_atoms():
    universe, options = split_water()[0], {"bins": EDGES, "select": "name OW"}
    found = rdf(universe, centres="residue", **options)["counts"]
    np.testing.assert_array_equal(found, rdf(universe, **options)["counts"])


def test_a_molecule_of_several_residues_goes_by_its_formula():
    universe = water()
    universe.add_bonds([(0, 3)])
    result = rdf(universe, bins=EDGES, centres="molecule")
    assert (result["labels"].tolist(), result["atoms"].tolist()) == (["H4O2", "SOL"], [1, 58])


def test_unlike_beads_with_no_masses_have_no_centre():
    universe = water()
    universe.del_TopologyAttr("elements")
    universe.residues.resnames, universe.atoms.names = "LIP", ["QA", "GL1", "GL2"] * 60
    with pytest.raises(InputError, match="centres need masses"):
        rdf(universe, bins=EDGES, centres="residue")


@pytest.mark.parametrize("has_bonds", [True, False])
def test_a_chain_that_is_longer_than_the_box_is_made_whole(has_bonds):
    rng, cell = np.random.default_rng(0), SKEWED * 10
    order = rng.permutation(200) if has_bonds else np.arange(200)
    chain = np.empty((200, 3))
    chain[order] = rng.uniform(-0.5, 1.5, (200, 3)).cumsum(axis=0)
    bonds = np.c_[order[:-1], order[1:]][: 200 * has_bonds]
    split = chain @ np.linalg.inv(cell) % 1 @ cell
    whole = Molecules.of(np.zeros(200, int), bonds).whole(split, cell)
    np.testing.assert_allclose(whole - whole[0], chain - chain[0], atol=1e-9)


@pytest.mark.parametrize("plane", ["xy", "yz", "xz"])
def test_a_plane_has_projected_distances_and_rings(plane):
    rng, (u, v) = np.random.default_rng(1), map("xyz".index, plane)
    cells = np.array(
        [np.diag(np.where(np.isin(range(3), (u, v)), s, 2.0)) for s in (14, 15, 16, 17)]
    )
    cells[:, v, u] = 3
    frames, within = rng.random((4, 90, 3)) @ cells, np.isin(range(3), (u, v))
    result = rdf(frames, box=cells, bins=EDGES, plane=plane)
    wanted = sum(
        pairs_by_brute_force(flat, flat, cell, EDGES) // 2
        for flat, cell in zip(frames * within, cells, strict=True)
    )
    np.testing.assert_array_equal(result["counts"][0, 0], wanted)
    areas = np.square([14.0, 15, 16, 17])
    ideal = 90 * 89 / 2 * np.pi * np.diff(EDGES**2) * (1 / areas).sum()
    np.testing.assert_allclose(result["g_total"], wanted / ideal)
    assert result.attributes["area"] == pytest.approx(areas.mean())


def test_atoms_in_one_plane_need_a_choice_and_a_plane_an_upright_cell():
    flat = np.random.default_rng(0).random((50, 3)) * [15, 0, 15]
    with pytest.raises(InputError, match="give --plane xz"):
        rdf(flat, box=15, bins=EDGES)
    found = [rdf(flat, box=15, bins=EDGES, plane=plane)["counts"] for plane in ("xz", "none")]
    np.testing.assert_array_equal(*found)
    with pytest.raises(InputError, match="the third along z"):
        rdf(flat, box=SKEWED * 15, bins=EDGES, plane="xy")


@pytest.mark.parametrize("periodic", [(1, 1, 0), (0, 1, 0), (0, 0, 0)])
def test_no_pair_is_counted_through_an_open_side(periodic):
    ase = pytest.importorskip("ase")
    cell = SKEWED * np.where(periodic, 14, 6)[:, None]  # open sides may be close together
    points = np.random.default_rng(2).uniform(-0.2, 1.2, (100, 3)) @ cell
    result = rdf(ase.Atoms("Ar100", points, cell=cell, pbc=periodic), bins=EDGES)
    steps = points - points[:, None]
    steps -= np.rint(steps @ np.linalg.inv(cell)) * periodic @ cell
    wanted = np.histogram(np.linalg.norm(steps, axis=2), EDGES)[0] // 2
    np.testing.assert_array_equal(result["counts"][0, 0], wanted)
    ideal = 4950 * 4 / 3 * np.pi * np.diff(EDGES**3) / np.linalg.det(cell)
    np.testing.assert_allclose(result["g_total"], wanted / ideal)
