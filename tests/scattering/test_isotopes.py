"""Shares of deuterium, the cross-section in barns, and a box against its measurement."""

import numpy as np
import pytest
from periodictable import C, D, H, O
from scattering.answers import direct_sum, fitted

from distpairs import Atoms, DistpairsWarning, InputError, fit, scatter

Q = np.linspace(0.1, 12, 60)
B_C, B_D, B_H, B_O = (nucleus.neutron.b_c for nucleus in (C, D, H, O))


def mixed(share):
    return share * B_D + (1 - share) * B_H


def two_chains(path, hydrogens=True):
    """Of six carbons each, with a hydrogen on each or none."""
    atoms = [
        (chain, element, [1.26 * k, 0.85 * (k % 2) + (element == "H") * (k % 2 - 0.5) * 2, z])
        for chain, z in (("A", 0), ("B", 5))
        for k in range(6)
        for element in "CH"[: 1 + hydrogens]
    ]
    path.write_text(
        "".join(
            f"HETATM{k:5}  {element:3} HEX {chain}   1    "
            f"{x:8.3f}{y:8.3f}{z:8.3f}  1.00{element:>18}\n"
            for k, (chain, element, (x, y, z)) in enumerate(atoms, 1)
        )
    )
    return map(np.array, zip(*atoms, strict=True))


@pytest.mark.parametrize("streamed", [False, True])
def test_a_share_for_a_species_and_for_a_selection(streamed, tmp_path):
    chains, elements, xyz = two_chains(path := tmp_path / "a.pdb")
    options = {"q": Q, "radiation": "neutron"} | ({"topology": path} if streamed else {})

    def check(result, in_a, in_b):
        lengths = np.where(elements == "C", B_C, mixed(np.where(chains == "A", in_a, in_b)))
        np.testing.assert_allclose(result["intensity"], direct_sum(xyz, Q, lengths), rtol=1e-3)

    check(scatter(path, deuterium=0.4, **options), 0.4, 0.4)
    check(first := scatter(path, deuterate="chainID A", **options), 1, 0)
    check(second := scatter(first, deuterium=0.7), 0.7, 0)
    check(scatter(second), 0.7, 0)
    check(scatter(first, deuterium=["0.7", "H=0.2"]), 0.7, 0.2)


def test_hydrogens_that_a_solvent_adds_are_deuterated_too(tmp_path):
    two_chains(path := tmp_path / "a.pdb", hydrogens=False)
    options = {"q": [0], "radiation": "neutron", "solvent": "water"}
    options |= {"excluded_volume": 0, "hydration": 0}
    result = scatter(path, deuterate="chainID B", deuterium=0.6, **options)
    each = result.attributes["hydrogens"] / 2
    assert each == 14
    forward = 12 * B_C + each * (B_H + mixed(0.6))
    assert result["intensity"][0] == pytest.approx(forward**2)
    mass = 12 * C.mass + each * (1.4 * H.mass + 0.6 * D.mass)
    assert result.attributes["molecular_mass"] == pytest.approx(mass)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"deuterium": 0.5}, "give --radiation neutron"),
        ({"deuterium": 70, "radiation": "neutron"}, "from 0 to 1"),
        ({"deuterium": "O=0.5", "radiation": "neutron"}, "O must name hydrogens"),
        ({"deuterate": [0], "radiation": "neutron"}, "no hydrogens"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        scatter(Atoms(np.eye(3), ["O", "H", "H"]), **options)


MOLECULE = np.array([[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]])
SPECIES = ["O", "H", "H"] * 100


def gas(frames):
    """Of molecules that do not feel each other, so that the curve is one molecule's."""
    centres = np.random.default_rng(0).uniform(0, 30, (frames, 100, 1, 3))
    return (centres + MOLECULE).reshape(frames, -1, 3)


def in_barns(q, hydrogen):
    lengths = np.array([B_O, hydrogen, hydrogen])
    return (direct_sum(MOLECULE, q, lengths) - lengths @ lengths) / 300


def test_the_cross_section_is_finite_where_the_mean_length_is_0():
    share, q = (-B_O / 2 - B_H) / (B_D - B_H), Q[10:]
    options = {"topology": SPECIES, "box": 30, "radiation": "neutron", "q": q}
    result = scatter(gas(40), deuterium=share, **options)
    np.testing.assert_allclose(result["cross_section"], in_barns(q, mixed(share)), atol=4e-3)


@pytest.mark.parametrize("form", ["I", "S", "F", "cross-section"])
def test_a_trajectory_is_fitted_with_a_scale_and_a_background(form, tmp_path):
    pairs, mean = in_barns(Q, B_D), (B_O + 2 * B_D) / 30
    values = {"I": pairs + (B_O**2 + 2 * B_D**2) / 300, "cross-section": pairs}
    values = 0.8 * values.get(form, 1 + pairs / mean**2) + 0.01
    path = tmp_path / ("a.mint01" if form == "cross-section" else "a.txt")
    np.savetxt(path, np.column_stack([Q, Q * (values - 1) if form == "F" else values]))
    options = {"topology": SPECIES, "box": 30, "radiation": "neutron", "species": "H=D"}
    options |= {} if form == "cross-section" else {"form": form}
    with pytest.warns(DistpairsWarning) as caught:
        result = fit(path, model=gas(60), **options)
    assert any("no I(q) below 0.4" in str(one.message) for one in caught)
    found, _ = fitted(result)
    assert found == pytest.approx({"scale": 0.8, "background": 0.01}, abs=0.03)
    assert result.attributes["frames"] == 60 and result["q"].min() > 2 * np.pi / 15
    assert result.plot().axes[0].get_xscale() == "linear"


def test_a_curve_about_0_is_not_taken_for_a_pdf(tmp_path):
    np.savetxt(path := tmp_path / "a.txt", np.column_stack([Q, in_barns(Q, B_H)]))
    with pytest.raises(InputError, match=r"--r-range.*--form"):
        fit(path, model=gas(2), topology=SPECIES, box=30)
