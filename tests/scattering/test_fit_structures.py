"""Atomic structures against I(q): alone, ranked, and as an ensemble."""

import warnings

import numpy as np
import pytest
from scattering.answers import direct_sum, fitted, gold_sphere

from distpairs import Atoms, DistpairsWarning, InputError, fit, scatter
from distpairs.scattering.fitting import particles

pytestmark = pytest.mark.filterwarnings("error::distpairs.DistpairsWarning")

Q = np.linspace(0.01, 0.5, 100)
SPHERES = [gold_sphere(radius, jitter=0.1) for radius in (5, 7, 9, 11)]


def alkane(carbons):
    steps = np.arange(carbons)
    return Atoms(np.column_stack([1.26 * steps, 0.87 * (steps % 2), 0 * steps]), "C")


def with_sigma(curve):
    return Q, curve, 0.01 * curve


@pytest.mark.parametrize(
    ("curve", "structure", "peers"),  # the lower reduced χ² of FoXS and AUSAXS
    [
        ("curves/2epe.dat", "structures/2epe.pdb", 1.10),
        ("proteins/lyzexp.dat", "structures/6lyz.pdb", 0.19),
        ("proteins/LAR1-2.dat", "proteins/LAR1-2.pdb", 2.42),
        ("proteins/SASDJG5.dat", "proteins/SASDJG5.pdb.gz", 2.21),
        ("proteins/A2M_native.dat", "proteins/A2M_native.pdb.gz", 7.68),
    ],
)
def test_proteins_fit_as_well_as_with_the_peers(shared_data, curve, structure, peers):
    model = shared_data / structure
    with warnings.catch_warnings(action="ignore"):
        result = fit(shared_data / curve, model=model, q_range=(0, 0.5))
    about = result.attributes
    assert about["converged"] and about["reduced_chi_squared"] < 1.15 * peers
    assert len(result["parameters/names"]) == 4
    assert about["radius_of_gyration"] == pytest.approx(about["guinier_radius_of_gyration"], 0.12)


@pytest.mark.parametrize("beam", [{}, {"radiation": "neutron", "d2o": 0.8}])
def test_the_solvent_is_fitted_back_from_one_count(beam):
    options = {"solvent": "water", "concentration": 2, **beam}
    made = scatter(alkane(30), q=Q, excluded_volume=1.03, hydration=0.05, **options)
    result = fit(with_sigma(made["intensity"]), model=alkane(30), **options)
    values, _ = fitted(result)
    found = [values[name] for name in ("excluded_volume", "hydration", "scale")]
    assert found == pytest.approx([1.03, 0.05, 1], rel=3e-3)
    assert result.timings["pairs"] == made.timings["pairs"]


@pytest.mark.parametrize(("allowed", "counts"), [(1e-2, 1), (1e-9, 2)])
def test_bin_centres_serve_a_large_molecule(shared_data, monkeypatch, allowed, counts):
    monkeypatch.setattr(particles, "LARGE_MOLECULE", 1000)
    monkeypatch.setattr(particles, "ESTIMATE_AT_CENTRES", allowed)
    options = {"model": shared_data / "structures" / "6lyz.pdb", "solvent": "water"}
    made = scatter(q=Q, **options)
    curve = Q[:95], made["intensity"][:95], 0.01 * made["intensity"][:95]
    result = fit(curve, hold=["excluded_volume", "hydration"], scale=1, background=0, **options)
    np.testing.assert_allclose(result["model"], curve[1], rtol=1e-3)
    assert result.timings["pairs"] == counts * made.timings["pairs"]


@pytest.mark.parametrize(
    ("background", "options"),
    [
        (0, {"radiation": "none"}),
        (1e5, {"radiation": "neutron"}),  # as much as I(0)
        (1e5, {"radiation": "none", "background": 1e5}),
    ],
)
def test_both_radii_of_gyration_are_those_of_the_atoms(background, options):
    curve = with_sigma(direct_sum(SPHERES[3], Q) + background)
    about = fit(curve, model=Atoms(SPHERES[3], "Au"), **options).attributes
    radius = np.sqrt(SPHERES[3].var(axis=0).sum())
    assert about["radius_of_gyration"] == pytest.approx(radius, rel=1e-4)
    assert about["guinier_radius_of_gyration"] == pytest.approx(radius, rel=0.025)


@pytest.mark.parametrize("scale", [None, 3])
def test_frames_are_ranked_and_their_weights_found(tmp_path, scale):
    lines = (f"{len(xyz)}\n\n" + "".join(f"Au {x} {y} {z}\n" for x, y, z in xyz) for xyz in SPHERES)
    (path := tmp_path / "gold.xyz").write_text("".join(lines))
    curve = 3 * (0.25 * direct_sum(SPHERES[1], Q) + 0.75 * direct_sum(SPHERES[3], Q)) + 40
    result = fit(with_sigma(curve), model=path, frames="2:", radiation="none", scale=scale)
    weights = dict(zip(result["ranking/names"], result["ranking/weights"], strict=True))
    expected = {f"{path}:2": 0.25, f"{path}:3": 0, f"{path}:4": 0.75}
    assert weights == pytest.approx(expected, abs=1e-3)
    misfits = result["ranking/reduced_chi_squared"]
    assert result["ranking/names"][0] == f"{path}:4" and (np.diff(misfits) > 0).all()
    assert result.attributes["reduced_chi_squared"] < 1e-3 < 1 < misfits[0]
    assert len(result.plot().axes) == 3


def test_a_trajectory_is_ranked_by_frame():
    mda = pytest.importorskip("MDAnalysis")
    universe = mda.Universe.empty(len(SPHERES[1]))
    universe.add_TopologyAttr("elements", ["Au"] * len(SPHERES[1]))
    universe.load_new(np.array([SPHERES[1] * factor for factor in (0.9, 1, 1.2)]))
    result = fit(with_sigma(direct_sum(SPHERES[1], Q)), model=universe, radiation="none")
    assert result["ranking/names"].tolist() == ["1:2", "1:1", "1:3"]
    assert result["ranking/weights"] == pytest.approx([1, 0, 0], abs=1e-3)


def test_a_protein_is_in_water_and_its_curve_may_be_in_nanometres(shared_data):
    path, model = shared_data / "curves" / "2epe.dat", shared_data / "structures" / "2epe.pdb"
    result = fit(path, model=model)
    assert result.attributes["reduced_chi_squared"] == pytest.approx(1.15, abs=0.02)
    assert result.job["solvent"] == "water"
    with pytest.warns(DistpairsWarning, match="no hydrogens"):
        assert fit(path, model=model, solvent="none").attributes["medium"] == "vacuum"
    q, intensity, sigma = np.loadtxt(path, skiprows=3).T[:3]
    for rows in (q > 0, q > 0.06):
        with pytest.raises(InputError, match="give --q-unit 1/nm"):
            fit((10 * q[rows], intensity[rows], sigma[rows]), model=model)
    converted = fit((10 * q, intensity, sigma), model=model, q_unit="1/nm")
    np.testing.assert_allclose(converted["model"], result["model"], rtol=1e-4)


def test_frames_that_end_at_a_bound_are_counted():
    curve = with_sigma(scatter(alkane(30), q=Q, solvent="water")["intensity"])
    with pytest.warns(DistpairsWarning) as caught:
        fit(curve, model=[alkane(30), alkane(12)], solvent="water", vary="hydration=0.0195:0.025")
    assert any("at a bound for 1 of the 2 structures" in str(one.message) for one in caught)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": "hydration"}, "must be one of scale, background"),
        ({"solvent": "water", "hold": "hydration=2"}, "from -1 to 1"),
        ({"spread": 0.1}, "spread does not apply"),
        ({"q_damp": 0.1}, "q_damp does not apply"),
        ({"box": 80, "solvent": "water"}, "periodic"),
        ({"box": 80, "volume_fraction": 0.1}, "does not apply to a periodic"),
        ({"model": "absent.pdb"}, "cannot read absent.pdb"),
        ({"model": 7}, "expected a file"),
    ],
)
def test_bad_fits_are_named(options, message):
    with pytest.raises(InputError, match=message):
        fit(with_sigma(np.exp(-Q)), **{"model": alkane(8)} | options)
