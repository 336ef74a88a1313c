"""Without a GPU, the kernels can at least go through the compiler that CuPy uses."""

import pytest
from counting.test_cuda_compiles import compile_for


@pytest.mark.parametrize("name", ["advance", "energy"])
@pytest.mark.parametrize(("architecture", "full"), [("sm_90", False), ("sm_75", True)])
def test_nvrtc_takes_the_kernels(name, architecture, full):
    defines = {"TE": full, "ABSORBING": full, "DEPTH": 8, "GROUP_SIZE": 256, "GROUPS_PER_UNIT": 2}
    assert name.encode() in compile_for(architecture, f"companions/fdtd/{name}.cu", defines)
