import re
from pathlib import Path

import numpy as np
import pytest
from smearing import ape_reference as reference
from smearing.ape_cases import check_against_numpy

from distpairs import DistpairsError, DistpairsWarning, InputError, smear
from distpairs.companions.smearing.fpga import ApeChain
from distpairs.companions.smearing.links import Smearing
from distpairs.companions.smearing.options import SmearOptions
from distpairs.mpi.world import World
from distpairs.tools.jobs import smear_job

FIELD = reference.random_su3((4, 2, 3, 6, 4), roughness=0.4)


def saved(form, bits=64):
    smear(FIELD, steps=0, output="in", format=form, bits=bits)
    return Path("in").read_bytes()


def links_of(path):
    return smear(path, steps=0)["links"]


def nersc_by_hand(rows, kind, dtype, newline="\n"):
    """Written here, so that the reader is not checked by its own writer alone."""
    data = FIELD[..., :rows, :].astype(dtype).tobytes()
    words = np.frombuffer(data, f"{dtype[0]}u4").tolist()
    lines = ["BEGIN_HEADER", "DATATYPE = 4D_SU3_GAUGE" + "_3X3" * (rows == 3), "ENSEMBLE_ID = a=b"]
    lines += [f"DIMENSION_{axis}= {length} " for axis, length in enumerate((6, 3, 2, 4), 1)]
    lines += [f"CHECKSUM = {sum(words) % 2**32:X}", f"FLOATING_POINT = {kind}" if kind else ""]
    lines += [f"PLAQUETTE = {np.mean(reference.plaquettes(FIELD)):.4f}", "END_HEADER", ""]
    Path("in").write_bytes(newline.join(lines).encode() + data)
    return len(data)


@pytest.mark.parametrize(
    "layout",
    [(2, "", ">c8"), (2, "IEEE64LITTLE", "<c16"), (3, "IEEE32BIG", ">c8", "\r\n")],
)
def test_the_output_has_the_layout_of_the_input(command, layout):
    rows, _, dtype, *_ = layout
    size = nersc_by_hand(*layout)
    printed = command("smear in -o out --alpha 0.5 --steps 2")
    expected = reference.smeared(reference.smeared(FIELD, 0.5), 0.5)
    header, data = Path("out").read_bytes().split(b"END_HEADER\n")
    assert len(data) == size
    assert b"ENSEMBLE_ID = a=b" in header
    np.testing.assert_allclose(
        np.frombuffer(data, dtype), expected[..., :rows, :].ravel(), atol=1e-5
    )
    np.testing.assert_allclose(links_of("out"), expected, atol=1e-5)
    assert f"{np.mean(reference.plaquettes(expected)):.10f}"[:7] in printed


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("bits", [32, 64])
def test_a_header_with_no_byte_order_is_read_either_way_and_written_for_grid(command, bits, order):
    nersc_by_hand(2, f"IEEE{bits}", f"{order}c{bits // 4}")
    np.testing.assert_allclose(links_of("in"), FIELD, atol=1e-6)
    command("smear in -o out --steps 0")
    lines = Path("out").read_bytes().split(b"END_HEADER\n")[0].decode().splitlines()
    header = dict(line.split(" = ") for line in lines[1:])
    assert header["FLOATING_POINT"] == f"IEEE{bits}BIG"
    assert (header["SEQUENCE_NUMBER"], header["BOUNDARY_4"]) == ("1", "PERIODIC")
    assert {"LINK_TRACE", "PLAQUETTE", "CHECKSUM"} <= header.keys()  # Grid parses these too


def test_a_sequence_number_is_kept(command):
    Path("in").write_bytes(saved("nersc").replace(b"NUMBER = 1", b"NUMBER = 750"))
    command("smear in -o out --steps 0")
    assert b"SEQUENCE_NUMBER = 750\n" in Path("out").read_bytes()


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("form", ["nersc", "nersc-two-rows", "ildg"])
def test_formats_convert(command, form, bits):
    saved("ildg" if form == "nersc" else "nersc")
    command(f"smear in -o out --steps 0 --format {form} --bits {bits}")
    np.testing.assert_allclose(links_of("out"), FIELD, atol=2e-7 if bits == 32 else 1e-14)


@pytest.mark.parametrize("form", ["nersc", "nersc-two-rows", "ildg"])
def test_a_file_cut_anywhere_is_refused(form):
    whole = saved(form, 32)
    ends = [found.start() for found in re.finditer(bytes.fromhex("456789ab"), whole)]
    for length in {*range(0, 2000, 37), *ends, len(whole) // 2, len(whole) - 9}:
        Path("in").write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"cannot read in: it .*(truncated|empty|has 0)"):
            links_of("in")


@pytest.mark.parametrize(
    ("form", "old", "new", "cause"),
    [
        ("nersc", None, None, "its checksum is"),
        ("ildg", None, None, "its checksums are"),
        ("nersc", b"DIMENSION_4 = 4", b"DIMENSION_4 = 3", "too long"),
        ("nersc", b"DIMENSION_4 = 4", b"DIMENSION_4 = 4000000000", "truncated"),
        ("nersc", b"DIMENSION_4 = 4", b"DIMENSION_4 = -4", "lattice size"),
        ("nersc", b"_1 = 6\nDIMENSION_2 = 3", b"_1 = 3\nDIMENSION_2 = 6", "its PLAQUETTE is"),
        ("nersc", b"LINK_TRACE = 0.", b"LINK_TRACE = 1.", "its LINK_TRACE is"),
        ("nersc", b"PLAQUETTE = 0.", b"PLAQUETTE = x.", "not a number"),
        ("nersc", b"SU3", b"SU2", "DATATYPE"),
        ("nersc", b"IEEE64BIG", b"VAX", "FLOATING_POINT"),
        ("nersc", b"BEGIN", b"START", "neither"),
        ("ildg", b"su3gauge", b"su2gauge", "su2gauge"),
        ("ildg", b"<lt>4", b"<lt>5", "truncated"),
        ("ildg", b"<lx>", b"<lw>", "no <lx>"),
    ],
)
def test_a_corrupt_file_is_refused(command, form, old, new, cause):
    content = bytearray(saved(form))
    if old is None:
        content[len(content) // 2] ^= 1
    Path("in").write_bytes(content.replace(old, new) if old else content)
    assert cause in command("smear in -o out --alpha 0.5", status=2)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--alpha 1.5", "alpha"),
        ("--steps 2", "give --alpha"),
        ("--alpha 0.5 --steps -1", "steps"),
        ("--alpha 0.5 --rounds 4", "--projection iterated"),
        ("--alpha 0.5 -o in", "overwrite the input"),
        ("--alpha 0.5 --format ildg", "name it with -o"),
    ],
)
def test_bad_options_are_refused(command, flags, cause):
    saved("nersc")
    assert cause in command(f"smear in {flags}", status=2)


def test_a_file_without_a_checksum_is_read_with_a_warning():
    Path("bare").write_bytes(re.sub(rb"CHECKSUM = \w+\n", b"", saved("nersc")))
    with pytest.warns(DistpairsWarning, match="no checksum"):
        np.testing.assert_array_equal(links_of("bare"), FIELD)


def test_too_few_rounds_warn_and_still_give_a_consistent_file():
    job = {"alpha": 6 / 7, "projection": "iterated", "output": "out", "format": "nersc-two-rows"}
    with pytest.warns(DistpairsWarning, match="more --rounds"):
        rough = smear(FIELD, rounds=2, **job)
    with pytest.warns(DistpairsWarning, match="input's links are off unitarity"):
        np.testing.assert_array_equal(links_of("out")[..., :2, :], rough["links"][..., :2, :])
    assert smear(FIELD, rounds=16, **job)["unitarity"][1] < 1e-14


def test_arrays_are_checked_and_left_alone():
    field = FIELD.copy()
    smear(field[::-1], alpha=0.5)
    smear(field, alpha=0.5)
    np.testing.assert_array_equal(field, FIELD)
    with pytest.raises(InputError, match="shape"):
        smear(field[0], alpha=0.5)
    with pytest.raises(InputError, match="a file or a NumPy array, not a list"):
        smear(field.tolist(), alpha=0.5)
    field[3, 1, 2, 5, 0, 0, 0] = np.nan
    with pytest.raises(InputError, match="5, 2, 1, 3 is not finite"):
        smear(field, alpha=0.5)


def test_a_singular_sum_fails_with_no_output():
    with (
        pytest.warns(DistpairsWarning),
        pytest.raises(DistpairsError, match="step 1 met a singular"),
    ):
        smear(np.zeros_like(FIELD), alpha=0.5, output="out")
    assert not Path("out").exists()


def test_a_binary_that_chains_three_steps_in_several_boxes(use_build, command):
    use_build("smear --chain 3 --side 8 --storage-bits 32")
    check_against_numpy(World(), "fpga", (3, 2, 1, 5), Smearing(0.5, 4, storage="single"))
    saved("nersc")
    assert "needs --storage-bits 64" in command("smear in --alpha 0.5 --devices fpga", status=2)


def test_predict_counts_the_links_that_stream(command):
    saved("nersc")
    job = smear_job(SmearOptions.parse({"field": "in", "alpha": 0.5, "steps": 9}))
    # Ten passes of one box: 8 × 5 × 4 sites in each of 6 slices, and one slice more to flush.
    assert job.work(ApeChain(chain=1)).cycles["chain"] == 10 * 4 * 8 * (160 * 7 + 8)
    Path("job.toml").write_text('kind = "smear"\nfield = "in"\nalpha = 0.5\nsteps = 9\n')
    text = command("predict job.toml --board alveo-u200 --build side=10")
    assert "3,060" in text
    (build,) = re.findall(r"distpairs (fpga build .*)", text)
    assert "v++" in command(f"{build} --print-commands")
