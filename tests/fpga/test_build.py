"""`distpairs fpga build`, and the manifests that it writes. The vendors' compilers are mocks."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from distpairs import count_pairs
from distpairs.backends.fpga.binaries import Manifest
from distpairs.base.errors import DistpairsWarning, InputError
from distpairs.tools.boards import DESIGNS, design_named, read_board, shipped_boards

SMALL = "angles --units 1 --unroll 1 --no-weights --no-offsets"
SAMPLES = Path(__file__).parent / "samples"


def count():
    return count_pairs([[0, 0, 0], [0, 0, 2]], edges=[0, 1, 3], devices="fpga").counts.tolist()


def change_manifest(**changes):
    path = Path("design.aocx.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def mock_compiler(tmp_path, monkeypatch):
    def install(name, script='for last; do :; done; echo "$@" >> calls; echo image > "$last"'):
        tool = tmp_path / "bin" / name
        tool.parent.mkdir()
        tool.write_text(f"#!/bin/sh\n{script}\n")
        tool.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tool.parent}{os.pathsep}{os.environ['PATH']}")

    return install


def test_intel_is_run_and_its_binary_is_kept(command, mock_compiler):
    mock_compiler("aoc")
    command("fpga build distances --board arria10 --unroll 6")
    assert Path("calls").read_text() == "-board=a10gx ./distances.cl -o ./distances.aocx\n"
    assert "#define UNROLL 6\n" in Path("distances.cl").read_text()
    manifest = Manifest.of(Path("distances.aocx"))
    assert (manifest.vendor, manifest.options["unroll"]) == ("intel", 6)
    assert manifest.binary_sha256 == hashlib.sha256(b"image\n").hexdigest()

    assert "already there" in command("fpga build distances --board arria10", status=2)
    assert "board's binary" in command("fpga build distances --board emulator", status=2)
    assert Manifest.of(Path("distances.aocx")) == manifest


def test_xilinx_compiles_each_kernel_and_links_them(command, mock_compiler):
    mock_compiler("v++")
    command("fpga build angles --board alveo-u200 --units 2")
    *compiles, link = map(str.split, Path("calls").read_text().splitlines())
    mark = Manifest.of(Path("angles.xclbin")).fingerprint
    kernels = [words[words.index("--kernel") + 1] for words in compiles]
    assert kernels == [f"unit_0_{mark}", f"unit_1_{mark}", f"aggregator_{mark}"]
    assert link[0] == "--link"
    assert link[-5:] == [*(words[-1] for words in compiles), "-o", "./angles.xclbin"]


def test_a_failing_compiler_fails_the_command(command, mock_compiler):
    mock_compiler("aoc", "exit 3")
    assert "status 3" in command("fpga build angles --board arria10", status=1)


def test_no_compiler_fails_the_command_unless_only_the_commands_are_wanted(command, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "nothing was built" in command("fpga build angles --board arria10", status=1)
    assert "aoc " in command("fpga build angles --board arria10 --print-commands")


def test_printed_commands_keep_a_name_as_text(command):
    printed = command("fpga build angles --board arria10 --print-commands -o 'a b;$(c).aocx'")
    assert shlex.split(printed.splitlines()[-1])[-1] == "./a b;$(c).aocx"
    assert not Path("a b;$(c).aocx").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("circles --board arria10", "the designs are distances, angles"),
        ("angles --board arria11", "is no board file"),
        ("angles --board nallatech-h101", "serves only `predict`"),
        ("angles --board arria10 --unroll 0", "unroll"),
        ("angles --board arria10 --coordinate-bits 24", "16, 32 or 64"),
        ("angles --board arria10 --lanes 2", "--lanes"),
        ("angles --board zcu102 -o angles.aocx", r"must end in \.xclbin"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(command, words, cause):
    assert re.search(cause, command(f"fpga build {words}", status=2))
    assert not list(Path().iterdir())


def test_a_name_that_no_rank_could_be_given_is_a_warning(command):
    assert "cannot name" in command("fpga build angles --board arria10 --print-commands -o :.aocx")


def test_a_source_of_the_user_is_not_overwritten(command):
    Path("angles.cl").write_text("mine")
    assert "not written by distpairs" in command("fpga build angles --board arria10", status=2)


def test_the_shipped_builds_fit_their_boards():
    builds = [
        (board, name) for board in map(read_board, shipped_boards()) for name in board.designs
    ]
    assert builds
    for board, name in builds:
        assert board.holds(board.design(design_named(name))), (board.name, name)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_source_for_xilinx_is_opencl_c(design):
    """Another compiler ignores Xilinx's attributes, but reads all the rest."""
    from distpairs.backends.discovery import search
    from distpairs.backends.opencl import runtime as opencl_runtime

    if not any(info.kind == "opencl" for info in search()[0]):
        pytest.skip("no OpenCL device")
    device = next(d for d in opencl_runtime.every_device() if not opencl_runtime.is_fpga(d))
    source = design_named(design)().source("xilinx")
    # PoCL has no pipes.
    text = re.sub(r"(#define CHANNEL\(type, name\)).*", r"\1 typedef type name", source.text)
    text = re.sub(r"(write|read)_pipe_block\(name, ", "(void)(", text)
    names = opencl_runtime.compiled(device, text, ()).kernel_names.split(";")
    assert set(names) == set(map(source.full_name, source.kernels))


def test_an_emulators_binary_for_another_processor_still_serves(emulator, monkeypatch):
    build = [sys.executable, "-m", "distpairs", "fpga", "build", *SMALL.split()]
    other = os.environ | {"CL_CONFIG_CPU_TARGET_ARCH": "skx"}
    subprocess.run([*build, "--board", "emulator", "-o", "old.aocx"], env=other, check=True)
    monkeypatch.setenv("DISTPAIRS_FPGA_BINARIES", "old.aocx")
    with pytest.warns(DistpairsWarning, match="for another processor"):
        assert count() == [0, 1]


def test_a_mismatch_is_refused(use_build):
    use_build(f"{SMALL} --block 7")
    shutil.copy("design.aocx", "other")
    use_build(SMALL)
    assert count() == [0, 1]
    good = json.loads(Path("design.aocx.json").read_text())

    for changes, cause in [
        ({"options": good["options"] | {"bins": 30}}, "built from another source"),
        ({"options": {"lanes": 2}}, "unknown option 'lanes'"),
        ({"binary_sha256": "0"}, "not the file that its manifest was written for"),
        ({"design": "fdtd"}, "names no binary of it"),
        ({"vendor": "xilinx"}, "for xilinx boards, and OpenCL shows none"),
        ({"format_version": 2}, "format_version 2"),
    ]:
        change_manifest(**good | changes)
        with pytest.raises(InputError, match=cause):
            count()

    # As after commands run by hand, when the manifest cannot know the binary's hash.
    change_manifest(**good | {"binary_sha256": None})
    assert count() == [0, 1]
    shutil.copy("other", "design.aocx")
    with pytest.raises(InputError, match="not built from what its manifest describes"):
        count()
    Path("design.aocx").write_text("not a binary")
    with pytest.raises(InputError, match=r"refuses design\.aocx"):
        count()
    Path("design.aocx.json").unlink()
    with pytest.raises(InputError, match="keep the manifest"):
        count()


def test_the_first_format_of_manifest_is_read():
    manifest = Manifest.of(SAMPLES / "format-1.aocx")
    assert design_named(manifest.design).parse(manifest.options).unroll == 4
