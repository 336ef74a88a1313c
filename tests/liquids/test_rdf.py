"""g(r), coordination numbers, errors and exclusions, against brute force and closed forms."""

import subprocess
import sys
import tracemalloc
from itertools import product

import numpy as np
import pytest
from liquids.simulations import SKEWED, counts_of, pairs_by_brute_force, water, written

from distpairs import InputError, rdf

EDGES = np.linspace(0, 6, 31)


def test_every_partial_is_that_of_brute_force(device):
    if device == "fpga":
        pytest.skip("an FPGA takes no triclinic box")
    universe = water()
    result = rdf(universe, bins=EDGES, devices=device)
    h, o = (universe.select_atoms(f"element {name}") for name in result["labels"])
    expected = [
        [counts_of(h, h, EDGES) // 2, counts_of(h, o, EDGES)],
        [0 * EDGES[1:], counts_of(o, o, EDGES) // 2],
    ]
    np.testing.assert_array_equal(result["counts"], expected)
    assert result["counts"].dtype == np.int64
    around_oxygen = counts_of(o, h, EDGES).cumsum() / (6 * 60)
    np.testing.assert_allclose(result["coordination"][1, 0], around_oxygen)
    np.testing.assert_allclose(result["coordination"][0, 1], around_oxygen / 2)
    np.testing.assert_array_equal(result["g"], result["g"].swapaxes(0, 1))


def test_an_ideal_gas_gives_1_in_a_skewed_cell_of_changing_volume():
    rng = np.random.default_rng(0)
    cells = SKEWED * rng.uniform(14, 28, (400, 1, 1))
    frames = rng.random((400, 60, 3)) @ cells
    labels, groups = np.arange(60) % 2, np.arange(60) // 20
    for exclude in (None, groups):
        result = rdf(
            frames, bins=[2, 4, 5, 6], box=cells, labels=labels, exclude=exclude, blocks=20
        )
        noise = 1 / np.sqrt(result["counts"] + result["counts"].swapaxes(0, 1) * [[[0]], [[1]]] / 2)
        assert np.abs(result["g"] - 1).max() < 0.06
        assert (np.abs(result["g"] - 1) < 4 * result["g_error"]).all()
        assert 0.7 < np.median(result["g_error"] / noise) < 1.4
        assert np.abs(result["g_total"] - 1).max() < 0.025  # N² in place of N (N − 1) is 1.7%


def test_a_crystal_has_its_shells():
    ase = pytest.importorskip("ase.build")
    salt = ase.bulk("NaCl", "rocksalt", a=5.64).repeat(6)
    result = rdf([salt, salt], bins=[0, 3, 4.5, 5.2, 6])
    assert result["labels"].tolist() == ["Cl", "Na"]
    assert result["coordination"][1].tolist() == [[6, 6, 14, 14], [0, 12, 12, 18]]
    assert not result["coordination_error"].any()


@pytest.mark.parametrize(
    ("select", "other"), [("all", None), ("name OW", "name HW1"), ("resid 1:40", "name OW HW2")]
)
@pytest.mark.parametrize("rule", ["residue", "bonds", "molecule", "angles", "pairs", None])
def test_excluded_pairs_leave_the_counts_and_the_normalisation(select, other, rule):
    universe = water(frames=2)
    first, second = (universe.select_atoms(words) for words in (select, other or select))
    apart = first.resindices[:, None] != second.resindices
    unbonded = apart | ((first.names != "OW")[:, None] & (second.names != "OW"))
    keep = {"bonds": unbonded, "pairs": unbonded, None: True}.get(rule, apart)
    keep &= first.ix[:, None] != second.ix
    options = {
        "angles": {"exclude": "bonds", "bonds_apart": 2},
        "pairs": {"exclude": universe.bonds.indices},
    }.get(rule, {"exclude": rule})
    result = rdf(universe, bins=EDGES, select=select, other_select=other, **options)
    counts = counts_of(first, second, EDGES, keep)
    np.testing.assert_array_equal(result["counts"].sum(axis=(0, 1)) * (1 if other else 2), counts)
    density = keep.sum() * sum(1 / step.volume for step in universe.trajectory)
    ideal = density * 4 / 3 * np.pi * np.diff(EDGES**3)
    np.testing.assert_allclose(result["g_total"], counts / ideal, rtol=1e-6)
    for (a, one), (b, two) in product(
        enumerate(result["labels"]),
        enumerate(result.datasets.get("other_labels", result["labels"])),
    ):
        pairs = keep[first.elements == one][:, second.elements == two].sum()
        assert result["pairs"][a, b] == (pairs if other else pairs * (a <= b) / (1 + (a == b)))


def test_errors_are_those_of_the_blocks_own_results():
    universe = water()
    whole = rdf(universe, bins=EDGES, blocks=3)
    parts = [rdf(universe, bins=EDGES, frames=f"{k}:{k + 1}") for k in (1, 3, 5)]
    np.testing.assert_array_equal(whole["blocks/counts"], [part["counts"] for part in parts])
    spread = np.std([part["coordination"] for part in parts], axis=0, ddof=1)
    np.testing.assert_allclose(whole["coordination_error"], spread / 3**0.5, atol=1e-12)
    assert np.isnan(rdf(universe, bins=EDGES, frames=2)["g_error"]).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("files", "residues", "frames"),
    [(("TPR_xvf", "XTC_sub_sol"), 500, slice(None)), (("GRO", "XTC"), 700, slice(1, 9, 3))],
)
@pytest.mark.parametrize("exclude", [None, "residue"])
def test_real_trajectories_agree_with_brute_force_and_mdanalysis(files, residues, frames, exclude):
    data = pytest.importorskip("MDAnalysisTests.datafiles")
    from MDAnalysis import Universe
    from MDAnalysis.analysis.rdf import InterRDF

    topology, trajectory = (getattr(data, name) for name in files)
    words = [f"name {names} and resid 1:{residues}" for names in ("OW", "HW1 HW2")]
    edges, options = np.linspace(0, 12, 61), {"frames": frames, "exclude": exclude}
    result = rdf(
        trajectory, topology=topology, bins=edges, select=words[0], other_select=words[1], **options
    )
    o, h = map(Universe(topology, trajectory).select_atoms, words)
    keep = o.resindices[:, None] != h.resindices if exclude else None
    np.testing.assert_array_equal(result["counts"][0, 0], counts_of(o, h, edges, keep, frames))
    peer = InterRDF(o, h, 60, (0, 12), exclusion_block=exclude and (1, 2))
    peer.run(frames.start, frames.stop, frames.step)
    np.testing.assert_allclose(result["g"][0, 0, 6:], peer.results.rdf[6:], rtol=3e-3)
    assert result["g"].sum() > 0 and (result["g"][0, 0, :6].sum() == 0) == bool(exclude)


def test_memory_does_not_grow_with_the_frames():
    name = written(water(7000, 8), "water.dcd")

    def peak(copies):
        tracemalloc.start()
        rdf([name] * copies, bins=[0, 0.01], devices="cpu", threads=1, blocks=1)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(20) < peak(2) + 12e6  # the further frames are 36 MB even as float32


def test_threads_that_read_an_array_together_change_no_bit():
    frames = np.random.default_rng(0).uniform(0, 20, (600, 40, 3)).astype("f4")
    one, several = (rdf(frames, bins=EDGES, box=20, devices="cpu", threads=n) for n in (1, 4))
    np.testing.assert_equal(several.datasets, one.datasets)


def test_arrays_need_no_mdanalysis():
    program = """
import sys; sys.modules["MDAnalysis"] = None
import numpy as np, distpairs
frames = np.random.default_rng(0).random((3, 50, 3)).astype("f4")
atoms = np.arange(50)
result = distpairs.rdf(frames, bins=[0, 0.5], box=1, select=atoms < 40, exclude=atoms // 2)
print(result["counts"].item())
distpairs.rdf("a.xtc", bins=[0, 1])
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    frames = np.random.default_rng(0).random((3, 50, 3)).astype("f4")[:, :40]
    keep, edges = np.arange(40)[:, None] // 2 < np.arange(40) // 2, np.array([0, 0.5])
    assert int(ran.stdout) == sum(
        pairs_by_brute_force(x, x, np.eye(3), edges, keep)[0] for x in frames
    )
    assert "pip install 'distpairs[md]'" in ran.stderr


def test_the_callers_universe_is_left_alone_and_its_groups_select():
    universe = water()
    universe.trajectory[3]
    oxygens = universe.select_atoms("name OW")
    expected = rdf(universe, bins=EDGES, select="name OW")["counts"]
    for given in ({"trajectory": oxygens}, {"trajectory": universe, "select": oxygens}):
        np.testing.assert_array_equal(rdf(bins=EDGES, **given)["counts"], expected)
    assert rdf(oxygens, bins=EDGES, select="resid 1:5")["atoms"].tolist() == [5]
    assert universe.trajectory.frame == 3
    with pytest.raises(InputError, match="changes from frame to frame"):
        rdf(universe, bins=EDGES, select="prop z < 7")
    with pytest.raises(InputError, match="updated in each frame"):
        rdf(universe.select_atoms("prop z < 7", updating=True), bins=EDGES)


GAS = np.random.default_rng(0).uniform(0, 20, (4, 30, 3))
WITH_NAN = np.where(np.arange(4)[:, None, None] == 2, np.nan, GAS)


@pytest.mark.parametrize("chosen", [slice(-3, None), slice(1, -1), slice(-4, -1, 2), range(1, 3)])
def test_frames_are_chosen_as_python_chooses_them(chosen):
    result, expected = (
        rdf(frames, bins=EDGES, box=20, frames=own)
        for frames, own in ((GAS, chosen), (GAS[chosen], None))
    )
    np.testing.assert_equal(result.datasets, expected.datasets)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"box": None}, "needs a periodic box"),
        ({"box": 11}, "frame 1: the last edge, 6.0, is above half"),
        ({"box": [[20] * 3] * 3 + [[11] * 3]}, "frame 4: the last edge"),
        ({"box": [[20] * 3] * 2}, "4 frames, but boxes of shape"),
        ({"trajectory": WITH_NAN}, "frame 3: a coordinate in row 0 .* is NaN"),
        ({"trajectory": [GAS[0], GAS[1, 1:]]}, r"one shape.*\(29, 3\) and \(30, 3\)"),
        ({"trajectory": GAS[..., :2]}, "one shape"),
        ({"trajectory": 5}, "a trajectory is a file"),
        ({"frames": "3:9"}, "frames 1 to 4"),
        ({"frames": "::-1"}, "FIRST:LAST"),
        ({"labels": ["Ar"] * 29}, "30 atoms, and 29 labels"),
        ({"select": [3]}, "make no pair"),
        ({"select": [30]}, "out of bounds"),
        ({"by": "resname"}, "needs resnames"),
        ({"exclude": "residue"}, "no residues"),
        ({"exclude": "bonds"}, "no bonds"),
        ({"exclude": [[0, 30]]}, "two atoms' numbers"),
        ({"exclude": [0] * 30}, "no pair that is not excluded"),
        ({"exclude": [[0, 1]], "precision": "single"}, "need precision exact"),
        ({"bonds_apart": 2}, "needs exclude"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        rdf(**{"trajectory": GAS, "bins": EDGES, "box": 20} | change)


@pytest.mark.parametrize("exclude", [None, "residue"])
def test_a_coordination_number_counts_from_0_whatever_the_first_edge(exclude):
    whole, late = (rdf(water(), bins=e, exclude=exclude) for e in ([0, 3, 4, 5], [3, 4, 5]))
    for name in ("coordination", "coordination_error", "counts", "g"):
        np.testing.assert_allclose(late[name], whole[name][..., 1:])
