"""Without a GPU, the CUDA kernels can at least go through the compiler that CuPy uses."""

from types import SimpleNamespace

import numpy as np
import pytest
from queries import query_of

from distpairs.backends.cuda.device import COMPILE_OPTIONS
from distpairs.backends.gpu import GpuDriver
from distpairs.base.kernels import kernel_source
from distpairs.pairs.bins import Bins
from distpairs.pairs.kernel import PairKernel
from distpairs.pairs.points import point_set
from distpairs.pairs.query import Product

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")


def compile_for(architecture, path, defines):
    options = [option.encode() for option in (*COMPILE_OPTIONS, f"-arch={architecture}")]
    _, program = nvrtc.nvrtcCreateProgram(kernel_source(path, defines).encode(), b"k.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == 0, log.decode()
    binary = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
    nvrtc.nvrtcGetCUBIN(program, binary)
    return binary


@pytest.mark.parametrize(
    ("architecture", "edges", "weights", "options"),
    [
        ("sm_90", np.arange(100), None, {}),
        ("sm_75", np.arange(100), None, {"precision": "single", "box": np.full(3, 200.0)}),
        ("sm_80", np.arange(200) ** 2, [1], {"offsets": True}),
        ("sm_90", np.arange(10), None, {}),
        ("sm_75", np.arange(10), [1], {"box": np.full(3, 200.0)}),
    ],
)
def test_kernels_compile(architecture, edges, weights, options):
    query = query_of([point_set([[0, 0, 0]], weights)], [Product(0)], Bins(edges), **options)
    asked = []
    gpu = SimpleNamespace(
        info=SimpleNamespace(by_default=True),
        units=1,
        max_group_size=1024,
        on_chip_bytes=64 << 10,
        free_bytes=1 << 30,
        kernel=lambda *request: asked.append(request),
    )
    GpuDriver(gpu).check(PairKernel.of(query))
    ((path, name, defines),) = asked
    assert name.encode() in compile_for(architecture, path, defines)
