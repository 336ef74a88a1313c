"""Each task against NumPy in float64, on every device. Batches of 3 leave a last one of 1."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import distpairs
from distpairs.backends.discovery import search
from distpairs.companions.stream.tasks.custom import OpenCl

needs_opencl = pytest.mark.skipif(not search(["opencl"])[0], reason="no OpenCL device")


@pytest.fixture
def run(through, device):
    return lambda *given, **more: through(*given, devices=device, batch=3, **more)


def assert_close(got, wanted):
    assert got.shape == wanted.shape
    assert_allclose(got, wanted, rtol=1e-5, atol=2e-6 * np.abs(wanted[np.isfinite(wanted)]).max())


def pairs(values):
    return np.ascontiguousarray(values, np.complex128).view(np.float64)


def test_bit_mask(run, counts):
    assert_array_equal(run("bit-mask mask=0x3fff", counts | 0x8000), counts)


def test_average(run, counts):
    assert_close(run("average number=2", counts), np.stack([counts.mean(0)] * 2))
    assert_close(run("average over-rows=true", counts), counts.mean((0, 1), keepdims=True))


def test_a_long_average_does_not_stall_in_float32(device):
    pipeline = "dummy-data width=3 number=300000 init=1000.1 ! average ! memory-out name=y"
    assert_array_equal(distpairs.stream(pipeline, devices=device)["y"], np.float32(1000.1))


@pytest.mark.parametrize(
    ("properties", "formula"),
    [
        ("", lambda x, d, f: (x - d) / (f - d)),
        ("denominator=flat", lambda x, d, f: (x - d) / f),
        ("dark-scale=0.5 flat-scale=3", lambda x, d, f: (x - d / 2) / (3 * f - d / 2)),
        ("absorption-correct=TRUE", lambda x, d, f: -np.log((x - d) / (f - d))),
    ],
)
def test_flat_field(run, counts, floats, properties, formula):
    dark, flat, counts = floats[:1], 9000 * floats[1:2], counts + 5
    got = run(f"flat-field-correct {properties}", counts, dark, flat)
    assert_close(got, formula(*(each.astype(float) for each in (counts, dark, flat))))


def test_a_field_may_be_one_row_or_a_stream_of_its_own(run, counts, floats):
    got = run("flat-field-correct", counts, floats[0, 0], 9 * floats)
    assert_close(got, (counts - floats[0, 0].astype(float)) / (9 * floats - floats[0, 0]))


def test_dead_pixels_give_nan_and_inf_unless_fixed(run):
    given = np.uint16([[1, 2, 3]]), np.float32([[1, 1, 1]]), np.float32([[1, 1, 2]])
    assert_array_equal(run("flat-field-correct", *given), [[[np.nan, np.inf, 2]]])
    assert_array_equal(run("flat-field-correct fix-nan-and-inf=true", *given), [[[0, 0, 2]]])


@pytest.mark.parametrize(("axis", "order"), [("x", 3), ("y", 3), ("x", 4), ("y", 1), ("x", 200)])
def test_moving_average(run, floats, axis, order):
    def smooth(line):
        spans = ((max(k - order // 2, 0), k + (order + 1) // 2) for k in range(len(line)))
        return [line[start:stop].sum() / len(line[start:stop]) for start, stop in spans]

    wanted = np.apply_along_axis(smooth, {"x": 2, "y": 1}[axis], floats[:4].astype(float))
    assert_close(run(f"moving-average axis={axis} order={order}", floats[:4]), wanted)


@pytest.mark.parametrize("axis", ["x", "y"])
def test_argmax_takes_the_first_of_equals_and_any_nan(run, floats, axis):
    frames = floats.round(1)
    frames[0, 20:22, 30:32], frames[1], frames[2] = np.nan, -np.inf, -frames[2]
    for part in frames, frames[:, :3, :2]:
        wanted = part.argmax({"x": 2, "y": 1}[axis])[:, None]
        assert_array_equal(run(f"argmax axis={axis}", part), wanted)


def test_transpose(run, floats):
    assert_array_equal(run("transpose", floats), floats.swapaxes(1, 2))


def test_crop(run, floats):
    assert_array_equal(run("crop x=3 y=30 width=40", floats), floats[:, 30:, 3:43])


def test_fft_of_rows_is_padded_and_ifft_undoes_it(run, floats):
    spectrum = np.fft.fft(floats.astype(float), 64)
    assert_close(run("fft", floats), pairs(spectrum))
    assert_close(run("fft ! power-spectrum", floats), np.abs(spectrum) ** 2)
    assert_close(run("fft ! ifft crop-width=45", floats), floats)
    assert_close(run("ifft", pairs(1j * spectrum + 1)), np.fft.ifft(1j * spectrum + 1).real)


def test_fft_of_frames(run, floats):
    frames = floats[:, :7, :12]
    spectrum = np.fft.fft2(frames.astype(float), (8, 16))
    assert_close(run("fft dimensions=2", frames), pairs(spectrum))
    assert_close(run("ifft dimensions=2 crop-height=7 crop-width=12", pairs(spectrum)), frames)


def test_fft_without_padding(run, floats):
    frames = floats[:, :2, :12]
    assert_close(run("fft auto-zeropadding=false", frames), pairs(np.fft.fft(frames)))


def test_python_function_between_other_tasks(run, floats):
    def weighted_sums(frame, weights):
        frame *= weights  # its own copy
        return frame.sum(1)

    tasks = "python function=f height=1 width=37 ! transpose"
    got = run(tasks, floats, floats[0], objects={"f": weighted_sums})
    assert_close(got, (floats.astype(float) * floats[0]).sum(2)[..., None])


@needs_opencl
def test_opencl_kernel(run, floats, tmp_path):
    (tmp_path / "my kernels.cl").write_text("""
        kernel void tilt (global float *a, global float *b, global float *out) {
          size_t at = get_global_id(1) * get_global_size(0) + get_global_id(0);
          out[at] = a[at] - b[at] + STEP * get_global_id(1);
        }""")
    got = run("opencl kernel=tilt filename='my kernels.cl' options=-DSTEP=2", floats, floats[3])
    assert_close(got, floats - floats[3] + 2 * np.arange(37)[:, None])


@needs_opencl
def test_one_thread_runs_one_kernel_after_another(floats):
    """As another rank's lane does from stage to stage, where a task may reuse a freed address."""
    source = "kernel void f(global float *a, global float *b) { b[get_global_id(0)] = VALUE; }"
    for value, frames in (1, floats), (2, floats), (2, floats[:, :5]):
        properties = {"kernel": "f", "dimensions": 1, "options": f"-DVALUE={value}"}
        made = OpenCl(source=source, **properties).compute(frames)
        assert_array_equal(made, np.full_like(frames, value))


def test_branches_get_the_same_frames(device, floats):
    pipeline = """memory-in name=x ! [transpose ! memory-out name=a, null,
                  average ! [memory-out name=b, transpose ! memory-out name=c]]"""
    result = distpairs.stream(pipeline, objects={"x": floats}, devices=device, batch=3)
    assert_array_equal(result["a"], floats.swapaxes(1, 2))
    assert_close(result["b"], floats.mean(0, float, keepdims=True))
    assert_array_equal(result["c"], result["b"].swapaxes(1, 2))


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "i2", "u4", "i4", "u8", "i8", "f2", "f8"])
def test_every_type_of_pixel(run, device, dtype):
    if device == "opencl" and dtype not in ("i1", "u8"):
        pytest.skip("each type is another compilation")
    frames = np.arange(-60, 60).reshape(4, 5, 6).astype(dtype)
    assert_close(run("moving-average order=1", frames), frames.astype(float))
