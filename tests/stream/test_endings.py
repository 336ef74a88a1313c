"""However a stream ends, it leaves a readable file of the frames done."""

import os
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from stream.helpers import TARGETS, load, run, start, wait_for_file

from distpairs import DistpairsError

ENDLESS = "dummy-data width=64 height=32 number=1000000000 init=7"


@pytest.mark.parametrize("target", TARGETS)
def test_an_error_in_a_task(target, device, floats):
    def fail_at_the_sixth(frame):
        if (frame == floats[5]).all():
            raise ValueError("no beam")
        return frame

    with pytest.raises(DistpairsError, match=r"python \(task 2\): ValueError: no beam"):
        run(
            f"memory-in name=x ! python function=f ! write filename={target}",
            objects={"x": floats, "f": fail_at_the_sixth},
            devices=device,
        )
    assert_array_equal(load(target, (37, 45)), floats[:5])


def test_a_function_that_exits_is_a_failure():
    with pytest.raises(DistpairsError, match=r"python \(task 2\): SystemExit"):
        run("dummy-data ! python function=f ! null", objects={"f": lambda frame: sys.exit()})


@pytest.mark.parametrize("target", TARGETS)
def test_a_full_disk(target):
    def fill_up_at_1_mb():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    process = start(f"{ENDLESS} ! write filename={target}", preexec_fn=fill_up_at_1_mb)
    said = process.communicate()[1]
    assert process.returncode == 1
    name = target.partition(":")[0]
    assert said.endswith(f"error: write (task 2): cannot write {name}: File too large\n")
    frames = load(target, (32, 64))
    assert len(frames) > 95  # of the 122 that would fit with no overhead
    assert (frames == 7).all()
    again = run(f"read path={target} raw-width=64 raw-height=32 raw-bitdepth=32 ! null")
    assert again.attributes["frames"] == len(frames)  # our reader minds any loose end


@pytest.mark.parametrize(
    ("target", "number"), [("out.h5:/y", signal.SIGINT), ("out.tif", signal.SIGTERM)]
)
def test_a_signal(target, number):
    process = start(f"{ENDLESS} ! python function=numpy:negative ! write filename={target}")
    wait_for_file(target.partition(":")[0], 500_000, process)
    process.send_signal(number)
    said = process.communicate()[1]
    assert process.returncode == 75
    frames = load(target, (32, 64))
    assert f"stopped after {len(frames):,} of 1,000,000,000 frames" in said
    assert (frames == -7).all()


def test_no_average_is_made_of_half_a_run():
    def interrupt(frame):
        if not sent:
            sent.append(os.kill(os.getpid(), signal.SIGINT))
        return frame

    sent, handler = [], signal.getsignal(signal.SIGINT)
    pipeline = f"{ENDLESS} ! python function=f ! average ! write filename=a.raw"
    with pytest.raises(DistpairsError, match="stopped after"):
        run(pipeline, objects={"f": interrupt}, lanes=1)
    assert not Path("a.raw").exists()
    assert signal.getsignal(signal.SIGINT) is handler


def test_ten_times_as_long_takes_no_more_memory(device):
    def peak(number):
        branches = (
            "average ! null, crop height=32 ! write filename=a.h5:/y, memory-out name=y last=2"
        )
        pipeline = f"dummy-data width=256 height=128 number={number} ! transpose ! [{branches}]"
        with ThreadPoolExecutor() as thread:
            job, most = thread.submit(run, pipeline, devices=device, batch=4), 0
            while not wait([job], 0.005).done:
                most = max(most, int(Path("/proc/self/statm").read_text().split()[1]))
        assert job.result().attributes["frames"] == number
        return most * resource.getpagesize()

    peak(200)  # libraries load, and kernels compile
    assert peak(200) + 10e6 > peak(2000)  # 260 MB flow through, and 33 MB are written
