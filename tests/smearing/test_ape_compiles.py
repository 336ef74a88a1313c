"""Without a GPU, the kernels can at least go through the compiler that CuPy uses."""

import pytest
from counting.test_cuda_compiles import compile_for


@pytest.mark.parametrize(("architecture", "bits", "rounds"), [("sm_90", 64, 0), ("sm_75", 16, 4)])
def test_nvrtc_takes_the_kernels(architecture, bits, rounds):
    defines = {"STORAGE_BITS": bits, "SPATIAL": 0, "ROUNDS": rounds}
    sizes = {"GROUP_SIZE": 128, "GROUPS_PER_UNIT": 3}
    assert b"reorder" in compile_for(architecture, "companions/smearing/smear.cu", defines | sizes)
