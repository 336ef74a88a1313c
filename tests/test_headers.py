"""Each header under kernels/ includes what it uses, and so compiles alone."""

import shutil
import subprocess

import pytest

from distpairs.backends.fpga.device import emulator
from distpairs.backends.fpga.pair_designs import Distances
from distpairs.backends.opencl import runtime
from distpairs.base.kernels import kernel_source, shipped
from distpairs.pairs.points import SHARED

KERNELS = shipped("kernels")
HEADERS = sorted(
    str(path.relative_to(KERNELS))
    for path in KERNELS.rglob("*")
    if path.suffix in (".h", ".cuh") and path.name not in ("cuda.h", "opencl.h")  # dialect.h picks
)

# What a header takes from the host or from its includer, by the start of its path.
REALS = {"real": "float", "fused": "fma", "root": "sqrt", "larger": "fmax"}
REALS |= {"with_sign_of": "copysign", "real_of": "(float)"}
FORM = {f"FORM_{name.upper()}": 1 for name, _ in SHARED.struct("Form")._fields_}
DEFINES = {
    "dialect/fpga.h": {"XILINX": 0},
    "pairs/gpu/": FORM | {"GROUP_SIZE": 256, "HELD": 2, "STAGED": 256, "COPIES": 4},
    "pairs/fpga/": Distances().defines() | {"XILINX": 0},
    "companions/fpga_channels.h": {"XILINX": 0},
    "companions/fdtd/yee.h": {"real": "float"},
    "companions/smearing/": {"STORAGE_BITS": 32},
    "companions/smearing/su3.h": REALS,
    "companions/smearing/ape.h": REALS,
}


def as_c(header, defines):
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    flags = ["-fsyntax-only", "-std=gnu11", "-Werror=implicit", "-Werror=undef", f"-I{KERNELS}"]
    source = f'{defines}#include "{header}"\n'
    ended = subprocess.run(
        ["cc", *flags, "-xc", "-"], input=source, capture_output=True, text=True, check=False
    )
    assert ended.returncode == 0, ended.stderr


def as_cuda(header, defines):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    source = (defines + kernel_source(header, {})).encode()
    _, program = nvrtc.nvrtcCreateProgram(source, b"header.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=compute_90"])
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == 0, log.decode()


def as_fpga(header, defines):
    pytest.importorskip("pyopencl")
    if (device := emulator()) is None:
        pytest.skip("no FPGA emulator")
    source = defines + kernel_source(header, {}) + "__kernel void nothing(void) {}\n"
    assert runtime.compiled(device, source, ()).num_kernels >= 1


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_compiles_alone(header):
    defines = "".join(
        f"#define {name} {value}\n"
        for start, values in DEFINES.items()
        if header.startswith(start)
        for name, value in values.items()
    )
    if header == "pairs/fpga/unit.h":
        pytest.skip("it is the body of a design, which supplies its window")
    compile_ = as_fpga if "fpga" in header else as_cuda if header.endswith(".cuh") else as_c
    compile_(header, defines)
