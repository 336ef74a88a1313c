import re
from pathlib import Path

import numpy as np
import pytest
from fdtd.yee_cases import check_against_numpy

from distpairs import InputError, fdtd, read_result
from distpairs.companions.fdtd.fpga import YeeChain
from distpairs.companions.fdtd.options import FdtdOptions
from distpairs.mpi.world import World
from distpairs.tools.boards import estimate, read_board
from distpairs.tools.jobs import fdtd_job

MAP = np.array([[1, 2.5, 1, 0], [4, 1, 1, 1.5], [1, 1, 3, 1]]).repeat(3, axis=0).repeat(3, axis=1)


def test_the_example_its_flags_and_python_agree(command):
    command("examples microdisc")
    command("run microdisc.toml --radius 16 --polarization TE --steps 5000 -o job.h5")
    assert "2π R" in command("fdtd --radius 16 --polarization te --steps 5000 -o flags.h5")
    command("show flags.h5 --plot disc.png")
    expected = fdtd(radius=16, polarization="te", steps=5000)
    for name in ("frequencies", "energy", "h_squared"):
        np.testing.assert_array_equal(read_result("job.h5")[name], expected[name])
        np.testing.assert_array_equal(read_result("flags.h5")[name], expected[name])


@pytest.mark.filterwarnings("ignore:a source's wavelength")
@pytest.mark.parametrize("name", ["map.npy", "map.csv", "map.txt"])
def test_a_map_in_a_file(command, name):
    np.save("map.npy", MAP)
    np.savetxt("map.csv", MAP, delimiter=";", fmt="%g", newline=";\r\n")
    np.savetxt("map.txt", MAP, header="a block with a notch")
    command(f"fdtd --permittivity {name} --source -4,1 --probes 1,2 -3,-3 --steps 900 -o out.h5")
    expected = fdtd(
        permittivity=MAP, source=(-4, 1), probes=np.array([(1, 2), (-3, -3)]), steps=900
    )
    np.testing.assert_array_equal(read_result("out.h5")["probes"], expected["probes"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--radius 9 --time-step 0.7072", "past the Courant limit, 0.707107"),
        ("--permittivity thin.npy", "past the Courant limit, 0.353553"),
        ("--permittivity negative.csv", "line 2, column 1: a permittivity is"),
        ("--permittivity missing.npy", "missing.npy"),
        ("--radius 9 --permittivity thin.npy", "either"),
        ("--radius 9 --absorber 4", "lies in metal"),
        ("--radius 9 --source 8,8", "source at 8,8 lies in metal"),
        ("--radius 9 --probes 0,0 40,0", "probe at 40,0 is off the grid"),
        ("--radius 9 --source 3", "source: a place is X,Y"),
        ("--radius 9 --frequency 193e12", "under two steps a period"),
        ("--radius 1e7", "GB of memory"),
        ("--radius -3", "radius"),
    ],
)
def test_bad_input_is_refused(command, flags, cause):
    np.save("thin.npy", np.full((4, 4), 0.25))
    Path("negative.csv").write_text("1,1,1\n-2,1,1\n1,1,1\n")
    assert cause in command(f"fdtd {flags} -o out.h5", status=2)
    assert not Path("out.h5").exists()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.ones(5), "shape"),
        (np.ones((3, 3), complex), "real number"),
        (np.zeros((3, 3)), "metal"),
        (np.array([[1, 1], [1, np.nan]]), "row 1 and column 1"),
    ],
)
def test_bad_arrays_are_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        fdtd(permittivity=values)


def test_a_binary_of_the_published_depth_in_several_strips(use_build, command):
    use_build("fdtd --depth 36 --width 144 --no-absorbing")
    check_against_numpy(World(), "fpga", True, 0, (40, 200))
    np.save("map.npy", MAP)
    refusal = command("fdtd --permittivity map.npy --devices fpga -o out.h5", status=2)
    assert "--no-absorbing" in refusal


def test_a_large_grid_costs_its_cells_over_the_depth():
    job, board = (
        fdtd_job(FdtdOptions.parse({"radius": 1000, "steps": 144000})),
        read_board("arria10"),
    )
    cycles = job.work(YeeChain(depth=12, width=2048)).cycles["chain"]
    assert cycles == pytest.approx(1999**2 * 144000 / 12, rel=0.03)
    shallow, deep = (estimate(job.work(YeeChain(depth=n)), board).seconds for n in (6, 24))
    assert 3 < shallow / deep < 4


def test_predict_offers_a_build(command):
    command("examples microdisc")
    text = command("predict microdisc.toml --steps 999 --board arria10 --csv a.csv --plot a.png")
    assert "2,053" in text
    assert len(Path("a.csv").read_text().splitlines()) == 65
    (build,) = re.findall(r"distpairs (fpga build .*)", text)
    assert "aoc" in command(f"{build} --print-commands")
