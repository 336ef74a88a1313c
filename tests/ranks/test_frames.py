"""Many small counts, dealt whole."""

from dataclasses import replace
from threading import Event

import numpy as np
import pytest
from queries import answers, assert_agrees, on_pool
from ranks import faults
from ranks.workloads import changing_frames

from distpairs.backends.cpu.driver import CpuDriver
from distpairs.base.errors import DeviceError, InputError, Interrupted
from distpairs.engine import frames as dealing
from distpairs.engine import scheduler
from distpairs.engine.checkpoint import Checkpoint
from distpairs.engine.frames import Listed
from distpairs.engine.pool import _host_threads
from distpairs.engine.record import RankRecord
from distpairs.pairs.box import volume


def counted(frames, *devices, **settings):
    return on_pool(lambda pool: pool.count_frames(frames), *devices, **settings)


def summed(tables):
    return {"pairs": {k: sum(one["pairs"][k] for one in tables) for k in tables[0]["pairs"]}}


@pytest.mark.parametrize(
    ("box", "weighted", "bins"), [("triclinic", True, 60), ("cubic", False, 8), (None, True, 8)]
)
def test_each_block_has_the_sums_of_brute_force(device, box, weighted, bins):
    if device == "fpga" and box == "triclinic":
        pytest.skip("an FPGA takes no triclinic box")
    frames = changing_frames(7, weighted, box, bins=bins)
    sums, queries = counted(frames, device), frames.source.queries
    assert sums.frames.tolist() == [2, 2, 3]
    for block, own in enumerate([queries[:2], queries[2:4], queries[4:]]):
        expected, absolute = zip(*map(answers, own), strict=True)
        assert_agrees(sums.tables[block], own[0], summed(expected), weighted and summed(absolute))
        volumes = np.array([volume(box) for query in own for box in query.index.boxes])
        assert sums.volumes[block] == pytest.approx(volumes.sum(), rel=1e-15)
        assert sums.inverse_volumes[block] == pytest.approx((1 / volumes).sum(), rel=1e-15)


def test_a_batch_is_one_load_and_its_size_changes_no_bit(monkeypatch):
    frames, loads, load = changing_frames(12, weighted=True, blocks=1), [], CpuDriver.load
    monkeypatch.setattr(CpuDriver, "load", lambda *given: loads.append(1) or load(*given))
    together = counted(frames, "cpu", 3)
    assert len(loads) <= 4
    monkeypatch.setattr(CpuDriver, "batch_points", 1)
    np.testing.assert_equal(counted(frames, "cpu", 1), together)


def test_few_large_frames_are_dealt_by_their_tiles(monkeypatch):
    frames = changing_frames(5)
    whole = counted(frames, "cpu")
    monkeypatch.setattr(dealing, "LARGE_COST", 0)
    monkeypatch.delattr(dealing, "_FrameCounter")
    np.testing.assert_equal(counted(frames, "cpu"), whole)


def test_frames_resume_to_the_bit_and_other_frames_are_refused(tmp_path, device):
    if device == "fpga":
        pytest.skip("an FPGA sums float64")
    frames, path, said = changing_frames(10, weighted=True), tmp_path / "checkpoint", []
    with pytest.MonkeyPatch.context() as patch, pytest.raises(DeviceError, match="keeps 40%"):
        patch.setattr(scheduler.Holding, "next_cost", lambda *arguments: 0)
        faults.inject(patch.setattr, faults.fail, after=4)
        counted(frames, "cpu", checkpoint=Checkpoint(path, 1e-9))
    queries = frames.source.queries
    with pytest.raises(InputError, match="another job"):
        other = replace(frames, source=Listed([*queries[:-1], queries[0]]))
        counted(other, "cpu", checkpoint=Checkpoint(path, 300))
    resumed = counted(frames, device, checkpoint=Checkpoint(path, 300, said.append))
    np.testing.assert_equal(resumed, counted(frames, "cpu"))
    assert said == [f"resuming from {path}, with 40% done"]


def test_a_stop_saves_the_frames(tmp_path):
    stop, checkpoint = Event(), Checkpoint(tmp_path / "checkpoint", 300)
    settings = {"checkpoint": checkpoint, "stop": stop, "progress": lambda done: stop.set()}
    with pytest.raises(Interrupted, match="resumes") as stopped:
        counted(changing_frames(10), "cpu", **settings)
    assert (stopped.value.exit_status, checkpoint.path.exists()) == (75, True)


def test_a_frame_that_a_worker_finds_wrong_fails_the_job_by_its_number(monkeypatch):
    frames = changing_frames(6)
    first = frames.query
    queries = [first] * 6
    shrunk = replace(first.index, box=first.index.box / 2)
    queries[4] = replace(first, index=shrunk, bins=type(first.bins)(first.bins.edges / 2))
    monkeypatch.setattr(Listed, "alike", True)
    with pytest.raises(InputError, match=r"^frame 5: the last edge"):
        counted(replace(frames, source=Listed(queries)), "cpu")


@pytest.mark.parametrize(
    ("kinds", "threads"), [("cuda", 16), ("cuda cuda", 8), ("cuda cpu", 1), ("cpu cuda", 15)]
)
def test_a_gpus_rank_sorts_on_the_idle_cores(monkeypatch, kinds, threads):
    monkeypatch.setattr("distpairs.engine.pool.thread_limit", lambda ranks: np.inf)
    ranks = [
        RankRecord(rank, "node", "", kind, 15 if kind == "cpu" else 1)
        for rank, kind in enumerate(kinds.split())
    ]
    assert _host_threads(ranks[0], ranks, [frozenset(range(16))] * len(ranks), None)[0] == threads
