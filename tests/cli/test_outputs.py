"""An output takes the place only of its own kind, and belongs to one job at a time."""

import csv
import errno
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from distpairs import InputError, read_result
from distpairs.io.paths import claiming

COUNT = "count a.npy --bins 0,1,2 --devices cpu -o"


@pytest.fixture(autouse=True)
def points(in_empty_folder):
    np.save("a.npy", np.eye(3))


@pytest.mark.parametrize(
    "spelling", ["r.h5", "./r.h5", "folder/../r.h5", "here/r.h5", "~/r.h5", "soft", "hard"]
)
def test_an_input_under_any_name(distpairs, monkeypatch, spelling):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    distpairs(f"{COUNT} r.h5")
    Path("folder").mkdir()
    Path("here").symlink_to(".")
    Path("soft").symlink_to("r.h5")
    Path("hard").hardlink_to("r.h5")
    before = Path("r.h5").read_bytes()
    for line in (
        f"show r.h5 --csv {spelling}",
        f"show {spelling} --csv r.h5",
        f"count a.npy --bins r.h5:/edges -o {spelling}",
    ):
        assert "would overwrite the input" in distpairs(line, 2)
    assert Path("r.h5").read_bytes() == before


def test_a_checkpoint_is_an_output_too(distpairs):
    Path("r.h5.checkpoint").write_text("0 0 0\n1 1 1\n")
    assert "overwrite the input" in distpairs("count r.h5.checkpoint --bins 0,1 -o r.h5", 2)


@pytest.mark.parametrize("how", ["link", "virtual"])
def test_a_file_that_an_input_draws_on(distpairs, how):
    with h5py.File("source.h5", "w") as source, h5py.File("view.h5", "w") as view:
        source["xyz"] = np.eye(3)
        if how == "link":
            view["xyz"] = h5py.ExternalLink("source.h5", "xyz")
        else:
            layout = h5py.VirtualLayout((3, 3), float)
            layout[:] = h5py.VirtualSource(source["xyz"])
            view.create_virtual_dataset("xyz", layout)
    distpairs("count view.h5 --bins 0,2 --devices cpu -o r.h5")
    assert "overwrite the input" in distpairs("count view.h5 --bins 0,2 -o source.h5", 2)


PAUSED = """
import sys
from distpairs.cli import main
from distpairs.jobs.result import Result

Result.write = lambda *_: print(flush=True) or sys.stdin.read()
main()
"""


def test_a_second_job_is_refused_until_the_first_has_gone(distpairs):
    Path("link.h5").symlink_to("r.h5")
    command = [sys.executable, "-c", PAUSED, *COUNT.split(), "r.h5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        for name in ("r.h5", "link.h5", "r.h5"):
            said = distpairs(f"{COUNT} {name}", 2)
            assert f"another job is writing {name} (process {first.pid} on" in said
        distpairs(f"{COUNT} other.h5")
        first.kill()
    distpairs(f"{COUNT} r.h5")
    assert {path.name for path in Path().iterdir()} == {"a.npy", "link.h5", "other.h5", "r.h5"}


XI = "xi cloud.csv --bins 0,0.1,0.2 --box 1 --jackknife 8 --devices cpu -o"


@pytest.fixture
def measured(distpairs):
    for seed, name in enumerate(["other", "cloud"]):
        rows = np.random.default_rng(seed).random((300, 3))
        np.savetxt(f"{name}.csv", rows, delimiter=",", header="a,b,c", comments="")
        distpairs(f"{XI.replace('cloud', name)} {name}.h5")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (COUNT, "o.h5"),
        ("rebin cloud.h5 -o", "o.h5"),
        ("combine cloud.h5 other.h5 -o", "o.h5"),
        ("average cloud.h5 other.h5 -o", "o.h5"),
        ("show cloud.h5 --csv", "o.csv"),
        ("show cloud.h5 --plot", "o.png"),
        ("show cloud.h5 --plot", "o.svg"),
        ("show cloud.h5 --timeline", "o.pdf"),
        ("export cloud.h5 -o", "o.npy"),
        ("smear links.nersc --steps 0 --devices cpu -o", "o.nersc"),
        ("smear links.nersc --steps 0 --devices cpu --format ildg -o", "o.ildg"),
    ],
)
def test_an_output_replaces_only_its_own_kind_and_keeps_its_mode(distpairs, measured, line, name):
    field = Path(__file__).parents[1] / "released/jobs/field.nersc"
    Path("links.nersc").write_bytes(field.read_bytes())
    with h5py.File("frames.h5", "w") as file:
        file["x"] = np.eye(3)
    others = [Path(other).read_bytes() for other in ("frames.h5", "a.npy", "links.nersc")]
    tables = b"RA,Dec\n1,2\n", b"RAJ2000,DEJ2000\n1,2\n", b"q,intensity,sigma\n1,2,3\n", b"1,2,3\n"
    for content in *others, *tables, b"some notes\n":
        (output := Path(name)).write_bytes(content)
        assert "already exists" in distpairs(f"{line} {name}", 2)
        assert output.read_bytes() == content
    output.write_bytes(b"")  # as mktemp leaves it
    for mode in 0o600, 0o664:
        output.chmod(mode)
        distpairs(f"{line} {name}")
        assert (output.stat().st_mode & 0o777, output.stat().st_size > 0) == (mode, True)


def test_an_input_that_a_result_lists_is_kept_even_if_it_has_moved(distpairs, measured):
    assert "an input of the result" in distpairs("show cloud.h5 --csv cloud.csv", 2)
    Path("cloud.csv").rename("moved.csv")
    assert "an input of the result" in distpairs("show cloud.h5 --csv moved.csv", 2)
    with pytest.raises(InputError, match="not a result"):
        read_result("cloud.h5").write("moved.csv")
    assert Path("moved.csv").read_text().startswith("a,b,c")


def test_a_result_that_is_open_is_still_known_as_one(distpairs):
    distpairs(f"{COUNT} r.h5")
    with h5py.File("r.h5"):
        distpairs(f"{COUNT} r.h5")


@pytest.mark.parametrize("line", ["rebin", "combine other.h5", "average other.h5"])
def test_commands_on_results_take_the_lock(distpairs, measured, line):
    with claiming(Path("o.h5")):
        assert "another job is writing" in distpairs(f"{line} cloud.h5 -o o.h5", 2)


def test_a_job_with_no_checkpoint_leaves_that_of_another(distpairs):
    curve = Path(__file__).parents[1] / "released/jobs/sphere.dat"
    Path("o.h5.checkpoint").write_text("hours of counting")
    distpairs(f"fit {curve} --shape sphere:radius=18 --vary radius --devices cpu -o o.h5")
    assert Path("o.h5.checkpoint").exists()


@pytest.mark.parametrize("label", ["a\r=1+1", "a\n=1+1", "a;=1+1", 'a",=1+1', "a\0b", "a\x1b[2J"])
def test_any_label_gives_a_result_and_stays_text(distpairs, label):
    np.save("b.npy", np.array([(k, 0, 0, label) for k in range(3)], "f8,f8,f8,U9"))
    printed = distpairs("count b.npy --columns 1 2 3 --labels 4 --bins 0,9 --devices cpu -o o.h5")
    stored = label.replace("\0", "\\x00")
    assert read_result("o.h5")["labels"].tolist() == [stored]
    assert not set(printed + distpairs("show o.h5")) & set("\r\0\x1b")
    distpairs("show o.h5 --csv o.csv")
    with Path("o.csv").open(newline="") as table:
        header, row = csv.reader(table)
    assert (header[-1].count(stored), row[-1]) == (2, "3")
    assert ";" not in label or '"counts a;' in Path("o.csv").read_text()


def test_names_that_are_not_utf8(distpairs, measured):
    name, curve = os.fsdecode(b"caf\xe9"), Path(__file__).parents[1] / "released/jobs/sphere.dat"
    Path("cloud.csv").rename(f"{name}.csv")
    Path(f"{name}.txt").write_text("0\n0.1\n0.2\n")
    Path(f"{name}.dat").write_bytes(curve.read_bytes())
    for line in (
        f"count {name}.csv --bins {name}.txt --devices cpu",
        f"fit {name}.dat {curve} --shape sphere:radius=18 --vary radius --devices cpu",
        f"xi {name}.csv --bins {name}.txt --box 1 --devices cpu",
    ):
        distpairs(f"{line} -o {name}.h5")
        assert all(Path(path).exists() for path in read_result(f"{name}.h5").inputs)
        distpairs(f"show {name}.h5")
        distpairs(f"show {name}.h5 --csv {name}-out.csv --plot {name}.png")
    distpairs(f"rebin {name}.h5 --bins {name}.txt -o again.h5")


def test_a_file_system_without_locks_stops_no_job(distpairs, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", refuse)
    distpairs(f"{COUNT} r.h5")
    assert {path.name for path in Path().iterdir()} == {"a.npy", "r.h5"}
