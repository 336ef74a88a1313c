"""Live streams."""

import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from stream.helpers import load, run, start

from distpairs import DistpairsError, DistpairsWarning, InputError, RingReader, RingWriter

pytestmark = pytest.mark.usefixtures("rings")
NUMBERED = np.arange(200 * 6, dtype=np.float32).reshape(200, 2, 3)


def writer(name="in", **settings):
    return RingWriter(name, (2, 3), np.float32, **settings)


def test_a_slow_consumer_holds_the_source_back_from_ring_to_ring(device):
    def fill():
        with writer(slots=7) as ring:
            for part in np.array_split(NUMBERED, 17):
                ring.write(part)

    def empty():
        with RingReader("out", timeout=200) as ring:
            return [time.sleep(0.0005) or entry for entry in ring]

    with ThreadPoolExecutor() as others:
        filled, emptied = others.submit(fill), others.submit(empty)
        result = run("ring-in name=in ! transpose ! ring-out name=out slots=5", devices=device)
        numbers, frames = zip(*emptied.result(), strict=True)
        filled.result()
    assert numbers == tuple(range(200))
    assert_array_equal(frames, NUMBERED.swapaxes(1, 2))
    assert result.attributes["lost_frames"] == 0
    assert result["latency/counts"].sum() == 200
    assert 0 < result.attributes["latency_median"] <= result.attributes["latency_p99"]
    assert not list(Path().iterdir())


def test_each_dropped_frame_is_counted():
    with writer(slots=4, when_full="drop") as ring, RingReader("in") as reader:
        ring.write(NUMBERED[:10])
        entries = iter(reader)
        seen = [next(entries) for _ in range(3)]
        ring.write(NUMBERED[10:20])
        ring.close()
        seen += entries
    assert [number for number, _ in seen] == [0, 1, 2, 3, 10, 11, 12]
    assert all((frame == NUMBERED[number]).all() for number, frame in seen)
    assert reader.lost == ring.dropped == 13


def test_a_detector_in_another_process_outruns_a_slow_consumer():
    detector = "kalypso number=400 pulses=4 frame-rate=2000"
    expected = run(f"{detector} ! memory-out name=y")["y"]
    with pytest.warns(DistpairsWarning, match="frames were lost"):
        result = run(
            "ring-in name=in ! python function=slow ! write filename=a.h5:/y",
            objects={"slow": lambda frame: time.sleep(0.02) or frame},
            alongside=f"{detector} ! ring-out name=in slots=4 when-full=drop wait=true",
        )
    numbers = load("a.h5:/y_sequence")
    assert len(numbers) + result.attributes["lost_frames"] == 400
    assert_array_equal(load("a.h5:/y"), expected[numbers])


@pytest.mark.parametrize("alongside", [[], "dummy-data ! null"])
def test_rings_lie_in_the_folder_that_is_named(monkeypatch, alongside):
    def look(frame):
        seen.extend(Path("fast").rglob("out"))
        return frame

    monkeypatch.setenv("DISTPAIRS_RINGS", "fast")
    seen, job = [], {"objects": {"look": look}, "alongside": alongside}
    with pytest.raises(InputError, match="no folder"):
        run("dummy-data ! ring-out name=out", **job)
    Path("fast").mkdir()
    run("dummy-data ! python function=look ! ring-out name=out", **job)
    assert len(seen) == 1


def test_a_failure_alongside_ends_the_job():
    with pytest.raises(DistpairsError, match=r"alongside: read \(task 1\): no file"):
        run("ring-in name=in timeout=200 ! null", alongside="read path=no.tif ! ring-out name=in")


def test_ctrl_c_ends_a_live_stream_in_good_order():
    process = start("ring-in name=in ! [average ! write filename=mean.raw, ring-out name=out]")
    with writer() as ring, RingReader("out") as feedback:
        ring.write(NUMBERED[:9])
        for number, _ in feedback:
            if number == 8:
                process.send_signal(signal.SIGINT)
        assert "9 in" in process.communicate()[0]
    assert process.returncode == 0
    assert_array_equal(load("mean.raw", (2, 3)), NUMBERED[4:5])


def test_a_writer_that_dies_is_reported():
    process = start("kalypso pulses=1 number=1000000 frame-rate=500 ! ring-out name=in")
    with pytest.raises(DistpairsError, match=r"ring-in \(task 1\): the writer .* without closing"):
        run(
            "ring-in name=in ! python function=kill ! write filename=a.tif",
            objects={"kill": lambda frame: process.kill() or frame},
        )
    process.communicate()
    assert load("a.tif").shape[1:] == (1, 256)


def test_a_reader_that_leaves_is_reported():
    with writer(slots=2) as ring:
        ring.write(NUMBERED[0])
        assert run("ring-in name=in number=1 ! null").attributes["frames"] == 1
        with pytest.raises(DistpairsError, match="its reader has gone"):
            ring.write(NUMBERED)


def test_an_error_downstream_ends_the_wait_for_frames():
    with writer() as ring, pytest.raises(DistpairsError, match="ZeroDivisionError"):
        ring.write(NUMBERED[0])
        run("ring-in name=in ! python function=f ! null", objects={"f": lambda frame: 1 // 0})


def test_halting_ends_the_wait_for_room():
    halt = threading.Event()
    with writer(slots=1, halt=halt) as ring, pytest.raises(DistpairsError, match="stopped"):
        halt.set()
        ring.write(NUMBERED)


def test_a_ring_has_one_writer_and_one_reader():
    with writer(), RingReader("in"):
        with pytest.raises(InputError, match="a writer already"):
            writer()
        with pytest.raises(InputError, match="a reader already"):
            RingReader("in")


def test_what_a_killed_writer_left_is_not_read_but_replaced():
    with writer("other") as ring:
        ring.write(NUMBERED[0])
        shutil.copy("other", "in")
    with pytest.raises(InputError, match="nothing has made the ring"):
        RingReader("in", timeout=0)
    writer().close()
    assert run("ring-in name=in ! null").attributes["frames"] == 0


def test_another_file_is_neither_read_nor_replaced():
    Path("in").write_text("notes")
    for attempt in writer, lambda: RingReader("in"):
        with pytest.raises(InputError, match="not a ring"):
            attempt()
    assert Path("in").read_text() == "notes"


def test_a_writer_refuses_what_would_not_arrive_intact():
    with RingWriter("in", (2, 3), np.uint16) as ring:
        frame = np.ones((2, 3), np.uint16)
        ring.write(frame, 5)
        for wrong in (frame.T,), (frame / 2,), (frame.astype(np.uint32),), (frame, 5):
            with pytest.raises(InputError):
                ring.write(*wrong)


def test_a_ring_of_version_1():
    """The sample was laid out by the table in the manual, without RingWriter."""
    shutil.copy(Path(__file__).parent / "samples/ring-1", "in")
    with RingReader("in") as ring:
        assert [(n, frame.tolist()) for n, frame in ring] == [(0, [[1, 2, 3]]), (2, [[4, 5, 6]])]
    assert ring.lost == 2


def test_a_ring_is_closed_to_other_users(tmp_path):
    umask = os.umask(0)
    try:
        with RingWriter(tmp_path / "ring", (1, 1), "f4"):
            assert (tmp_path / "ring").stat().st_mode & 0o777 == 0o660
    finally:
        os.umask(umask)
