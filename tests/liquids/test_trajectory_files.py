"""Each format's frames, whole and torn, and what a topology says of its atoms."""

import gzip
import shlex
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from liquids.simulations import cell_of, counts_of, water, written

from distpairs import DistpairsWarning, InputError, rdf, read_result
from distpairs.cli import main

mda = pytest.importorskip("MDAnalysis")
pytestmark = pytest.mark.filterwarnings("ignore")

EDGES = np.linspace(0, 6, 13)
FORMATS = ["xtc", "trr", "dcd", "ncdf", "lammpstrj"]


def counted(trajectory, **options):
    return rdf(trajectory, bins=EDGES, by="none", **options)["counts"][0, 0]


def extended_xyz(universe, name="water.xyz"):
    with Path(name).open("w") as file:
        for step in universe.trajectory:
            file.write(f'{step.n_atoms}\nLattice="{" ".join(map(str, cell_of(step).flat))}"\n')
            for atom, (x, y, z) in zip(universe.atoms, step.positions.tolist(), strict=True):
                file.write(f"{atom.name} {x} {y} {z}\n")
    return name


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_range_of_a_files_frames_is_counted(suffix):
    name = written(water(), f"water.{suffix}")
    atoms = mda.Universe(name, format="LAMMPSDUMP" if suffix == "lammpstrj" else None).atoms
    expected = counts_of(atoms, atoms, EDGES, frames=slice(1, None, 2)) // 2
    np.testing.assert_array_equal(counted(name, frames="2::2"), expected)
    np.testing.assert_array_equal(counted(atoms.universe, frames=slice(1, None, 2)), expected)


@pytest.mark.parametrize("suffix", [*FORMATS, "xyz"])
@pytest.mark.parametrize("lost", [0.003, 0.5, 0.98])
def test_a_torn_last_frame_is_reported_and_the_rest_are_kept(suffix, lost):
    write = extended_xyz if suffix == "xyz" else written
    universes = water(frames=4), water(frames=4)
    reader = universes[0].trajectory
    universes[0].load_new(reader.coordinate_array[:3], dimensions=reader.dimensions_array[:3])
    sizes = [Path(write(u, f"{len(u.trajectory)}.{suffix}")).stat().st_size for u in universes]
    cut = round(lost * (sizes[1] - sizes[0]))
    Path(torn := f"torn.{suffix}").write_bytes(Path(whole := f"4.{suffix}").read_bytes()[:-cut])
    with pytest.warns(DistpairsWarning, match="ends in the middle of frame 4"):
        np.testing.assert_array_equal(counted(torn), counted(whole, frames="1:3"))
    with warnings.catch_warnings(action="error", category=DistpairsWarning):
        both = counted(whole) + counted(whole, frames="1:3")
    np.testing.assert_array_equal(counted([torn, whole]), both)


def test_extended_xyz_and_compressed_dumps_are_read():
    universe = water()
    for name in (extended_xyz(universe), written(universe, "water.lammpstrj")):
        Path(packed := f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))
        np.testing.assert_array_equal(
            counted(packed, frames="::2"), counted(universe, frames="::2")
        )
    with pytest.warns(DistpairsWarning, match="guessed from names: H for HW1, HW2; O for OW"):
        assert rdf("water.xyz", bins=EDGES, select="name OW HW*")["atoms"].tolist() == [120, 60]


def test_a_dump_under_any_name_has_types_and_molecules():
    universe = water()
    shutil.move(written(universe, "water.lammpstrj"), "dump.melt")
    with pytest.warns(DistpairsWarning, match="labelled by their types"):
        result = rdf("dump.melt", bins=EDGES, exclude="residue")
    assert result["labels"].tolist() == ["1", "2"]
    expected = rdf(universe, bins=EDGES, exclude="residue")
    np.testing.assert_array_equal(result["counts"][0, 1], expected["counts"][0, 1])
    Path("slab").write_text(Path("dump.melt").read_text().replace("pp pp pp", "pp pp fs"))
    with pytest.warns(DistpairsWarning, match="some axes only"):
        counted("slab")


def test_a_universes_transformations_apply():
    from MDAnalysis.transformations import set_dimensions

    universe = mda.Universe("water.gro", written(water(), "water.xtc"))
    expected = counted(universe, box=20)
    universe.trajectory.add_transformations(set_dimensions([20, 20, 20, 90, 90, 90]))
    np.testing.assert_array_equal(counted(universe), expected)


@pytest.mark.parametrize(
    ("stated", "bare"), [("TPR", "GRO"), ("TPR_xvf", "PDB_sub_sol"), ("PDB_small", "PSF")]
)
def test_guessed_elements_are_those_that_another_topology_states(stated, bare):
    from distpairs.io.topologies import Topology, read_topology

    data = pytest.importorskip("MDAnalysisTests.datafiles")
    stated, bare = getattr(data, stated), getattr(data, bare)
    known = mda.Universe(stated, to_guess=["elements"] * (stated == data.PDB_small))
    positions = mda.Universe(stated if bare == data.PSF else bare).atoms.positions
    topology = Topology("it", positions, None, read_topology(Path(bare)))
    with pytest.warns(DistpairsWarning, match="guessed from names"):
        guessed = topology.labels("element", topology.select(None))
    assert guessed.tolist() == [name.capitalize() or "virtual" for name in known.atoms.elements]


def test_elements_of_lammps_data_come_from_their_masses():
    data = pytest.importorskip("MDAnalysisTests.datafiles")
    with pytest.warns(DistpairsWarning, match="guessed from masses"):
        result = rdf(data.LAMMPSdcd2, topology=data.LAMMPSdata2, bins=[0, 1.1], frames=1)
    assert result["labels"].tolist() == ["C", "Cl", "H", "N", "Na", "O", "S"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trajectory": "absent.xtc"}, "cannot read absent.xtc.*No such file"),
        ({"trajectory": "junk.xtc"}, "cannot read junk.xtc as a trajectory"),
        ({"trajectory": "junk.txt"}, "cannot tell the format of junk.txt"),
        ({"topology": "junk.txt"}, "cannot tell the format of junk.txt"),
        ({"topology": "fewer.gro"}, "has 180 atoms, but fewer.gro has 30"),
        ({"topology": None, "select": "name OW"}, "cannot select 'name OW'"),
        ({"select": "nmae OW"}, "cannot select"),
        ({"select": "name ow"}, "has no atom of water.gro"),
        ({"exclude": "bonds"}, "water.gro has no bonds"),
        ({"trajectory": "damaged.xtc"}, "damaged.xtc"),
    ],
)
def test_a_wrong_file_names_its_cause(options, message):
    universe = water()
    whole = Path(written(universe, "water.xtc")).read_bytes()
    universe.atoms[:30].write("fewer.gro")
    second = whole.index(whole[:8], 8)
    Path("damaged.xtc").write_bytes(whole[:second] + bytes(4) + whole[second + 4 :])
    for name in ("junk.xtc", "junk.txt"):
        Path(name).write_text("no frames here\n" * 20)
    with pytest.raises(InputError, match=message):
        rdf(**{"trajectory": "water.xtc", "topology": "water.gro", "bins": EDGES} | options)


def test_the_command_writes_shows_and_is_a_job_file(capsys):
    written(water(), "water.xtc")
    Path("job.toml").write_text(
        'kind = "rdf"\ntrajectory = "water.xtc"\ntopology = "water.gro"\nbins = "lin:0:6:12"\n'
        'select = "element O"\nother_select = "name HW*"\nexclude = "residue"\nbox = 15\n'
    )
    for line in (
        "rdf water.xtc --topology water.gro --bins lin:0:6:12 --select 'element O' "
        "--other-select 'name HW*' --exclude Residue --box 15 -o a.h5",
        "run job.toml",
        "show a.h5 --plot a.png --csv a.csv",
    ):
        assert main(shlex.split(line)) == 0
    result, table = read_result("a.h5"), np.genfromtxt("a.csv", delimiter=",", names=True)
    np.testing.assert_equal(result.datasets, read_result("job.h5").datasets)
    np.testing.assert_allclose(table["coordination_OH"], result["coordination"][0, 0])
    assert set(result.inputs) == {"water.xtc", "water.gro"}
    assert "120 pairs a frame" in capsys.readouterr().out
