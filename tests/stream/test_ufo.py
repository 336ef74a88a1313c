"""The same pipelines through ufo-launch, from Debian's libufo-bin and ufo-filters."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from stream.helpers import load, run

pytestmark = pytest.mark.skipif(not shutil.which("ufo-launch"), reason="no ufo-launch")

FRAMES = "read path=x.tif"
FIELDS = f"[{FRAMES}, read path=dark.tif ! average, read path=flat.tif ! average]"
KERNEL = """kernel void blend (global float *a, global float *b, global float *out) {
  size_t at = get_global_id(1) * get_global_size(0) + get_global_id(0);
  out[at] = a[at] * b[at] + get_global_id(0);
}"""


@pytest.fixture(autouse=True)
def inputs(in_empty_folder, tmp_path):
    random = np.random.default_rng(3)
    for name, low, high in ("x", 300, 9000), ("dark", 0, 200), ("flat", 9000, 9900):
        frames = random.integers(low, high, (5, 6, 12), np.uint16)
        tifffile.imwrite(f"{name}.tif", frames, photometric="minisblack")
        frames.tofile(f"{name}.raw")
    (tmp_path / "mix.cl").write_text(KERNEL)


def both(tasks, sink=""):
    command = f"ufo-launch -q {tasks} ! write filename=theirs.tif {sink}".split()
    environment = os.environ | {"UFO_DEVICE_TYPE": "cpu"}
    subprocess.run(command, env=environment, check=True, capture_output=True)
    run(f"{tasks} ! write filename=ours.tif {sink}")
    ours, theirs = load("ours.tif"), load("theirs.tif")
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    return ours, theirs


@pytest.mark.parametrize(
    "tasks",
    [
        "dummy-data width=5 height=3 number=4 init=2.5",
        "read path=x.raw raw-width=12 raw-height=6 raw-bitdepth=16 number=3",
        f"{FRAMES} y=1 height=4 y-step=2",
        f"{FRAMES} ! average number=2",
        f"{FRAMES} ! transpose",
        f"{FRAMES} ! crop x=2 y=1 width=7 height=3",
        f"{FIELDS} ! flat-field-correct",
        f"{FIELDS} ! flat-field-correct absorption-correct=true dark-scale=0.5 flat-scale=2",
        f"[{FRAMES}, read path=dark.tif] ! opencl kernel=blend filename=mix.cl",
        f"{FRAMES} ! fft",
        f"{FRAMES} ! fft ! power-spectrum",
        f"{FRAMES} ! fft dimensions=2",
    ],
)
def test_the_same_frames(tasks):
    if "opencl" in tasks:
        pytest.importorskip("pyopencl")
    ours, theirs = both(tasks)
    assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6 * np.abs(theirs).max())


def test_the_same_integers():
    ours, theirs = both(FRAMES, "bits=8 rescale=true")
    assert np.abs(ours.astype(int) - theirs).max() <= 1


def test_ifft_but_for_a_scale():
    """Debian's build divides by the length twice, so its ifft does not undo its fft."""
    ours, theirs = both(f"{FRAMES} ! fft ! ifft crop-width=12")
    assert_allclose(ours, load("x.tif"), rtol=1e-4)
    assert any(np.allclose(ours, scale * theirs, rtol=1e-4) for scale in (1, 16))
