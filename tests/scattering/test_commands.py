"""The commands, their plots and stored results, and the tutorial."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scattering.answers import direct_sum, gold_sphere

from distpairs import read_result, scatter
from distpairs.cli import main
from distpairs.resources import shipped

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    assert main(shlex.split(line)) == 0


def write_gold(radius=7):
    positions = gold_sphere(radius, 0.05)
    np.savetxt(
        "gold.xyz", positions, "Au %.17g %.17g %.17g", header=f"{len(positions)}\n", comments=""
    )
    return positions


@pytest.mark.parametrize(
    ("flags", "first_column"),
    [
        ("--q 0:0.5:20", "q,intensity"),
        ("--q 10:120:50 --q-unit 2theta --wavelength 0.7 --radiation NEUTRON", "q,two_theta"),
        ("--q 5:100:50 --q-unit 1/nm --box 15 --b-factor 0.3", "q,q_nm"),
    ],
)
def test_a_structure_is_computed_and_shown(flags, first_column):
    write_gold()
    run(f"scatter gold.xyz {flags} -o gold.h5")
    run("show gold.h5 --plot gold.svg --csv gold.csv")
    assert Path("gold.csv").read_text().startswith(first_column)
    table = np.genfromtxt("gold.csv", delimiter=",", names=True)
    np.testing.assert_allclose(table["intensity"], read_result("gold.h5")["intensity"])
    assert ("g(r)" in Path("gold.svg").read_text()) == ("--box" in flags)


def test_the_core_shell_job_is_plotted_beside_its_exact_curve():
    run(f"run {shlex.quote(str(shipped('configs') / 'core-shell.toml'))} --points 4000 -o a.h5")
    run("show a.h5 --plot a.svg")
    result = read_result("a.h5")
    assert result["q"].shape == result["intensity"].shape == (4000,)
    assert result["r"].shape == result["pr"].shape
    assert result.timings["pairs"] == 4000 * 3999 // 2
    assert "exact" in Path("a.svg").read_text()


def test_two_ranks_give_the_direct_sum_through_a_recount():
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not launcher:
        pytest.skip("no mpiexec")
    positions = write_gold()
    line = "scatter gold.xyz --radiation none --bin-distance centre --threads 1 -o gold.h5"
    subprocess.run(
        [launcher, "-n", "2", sys.executable, "-m", "distpairs", *line.split()], check=True
    )
    result = read_result("gold.h5")
    assert len(result.ranks) == 2
    assert result.timings["pairs"] >= len(positions) * (len(positions) - 1)
    np.testing.assert_allclose(result["intensity"], direct_sum(positions, result["q"]), rtol=1e-3)


def test_stored_samples_still_give_curves():
    q = np.array([0.1, 0.2])
    pair = scatter(HERE / "samples" / "gold-pair-v1.h5", q=q, radiation="none")
    np.testing.assert_allclose(pair["intensity"], 2 + 2 * np.sinc(q * 0.75 / np.pi))
    sphere = scatter(HERE / "samples" / "sphere-v1.h5", q=q, contrasts={"sphere": 2})
    np.testing.assert_allclose(sphere["intensity"], sphere["exact"], rtol=0.01)
    run(f"show {shlex.quote(str(HERE / 'samples' / 'fit-v1.h5'))} --csv fit.csv")
    assert Path("fit.csv").read_text().startswith("q,intensity,sigma,dq,model,residuals")


@pytest.mark.parametrize("measured", [False, True])
def test_the_tutorial(measured, request):
    if measured:
        shutil.copy(request.getfixturevalue("shared_data") / "curves" / "apoferritin.txt", ".")
    page, names = (DOCS / "fitting.md").read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            assert code in Path("apoferritin.toml").read_text(encoding="utf-8")
        else:
            for line in code.splitlines():
                run(line.removeprefix("distpairs "))
    solid, hollow = read_result("solid.h5"), read_result("apoferritin.h5")
    assert (
        hollow.attributes["reduced_chi_squared"]
        < 1.35
        < 5
        < solid.attributes["reduced_chi_squared"]
    )
    np.testing.assert_allclose(hollow["parameters/values"][:2], [41.07, 20.6], atol=1)
    assert names["values"]["sphere.radius"] == pytest.approx(41.5, abs=1)
    assert Path("apoferritin.png").stat().st_size
