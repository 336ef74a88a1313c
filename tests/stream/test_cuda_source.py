"""Without a GPU, the tasks' kernels can at least go through the compiler that CuPy uses."""

from types import SimpleNamespace

import numpy as np
import pytest
from counting.test_cuda_compiles import compile_for

from distpairs.companions.stream.task import task_class


@pytest.mark.parametrize(
    "task",
    [
        "argmax",
        "average",
        "bit-mask",
        "fft",
        "flat-field-correct",
        "moving-average",
        "power-spectrum",
        "transpose",
    ],
)
def test_nvrtc_takes_it(task):
    asked, kind = [], task_class(task)
    queue = SimpleNamespace(kernel=lambda *request: asked.append(request), fft=lambda *a, **k: None)
    out, frames = np.empty((1, 2, 2), np.float32), np.empty((1, 2, 2), np.uint16)
    properties = {"mask": "1"} if task == "bit-mask" else {}
    kind.parse(properties).prepare(queue, out, *[frames] * kind.inputs)
    ((path, name, defines),) = asked
    assert name.encode() in compile_for("sm_90", path, defines)
