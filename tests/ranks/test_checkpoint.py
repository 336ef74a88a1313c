import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from ranks import faults
from ranks.workloads import COARSE, FINE, cloud, plan_of, sample_plan, true_counts

from distpairs.counting.pool import run_on_pool
from distpairs.errors import DeviceError, DistpairsWarning, InputError, Interrupted
from distpairs.pairs import numbering
from distpairs.pairs.reference import brute_force
from distpairs.ranks import checkpoint_file, pace
from distpairs.ranks.checkpoint import Checkpoint

SAMPLE = Path(__file__).with_name("checkpoint-version-1.npz")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.checkpoint"


def count(plans, path, device="cpu", every=300, **settings):
    """The plans' tables, and the pairs counted for them this time."""

    def work(pool):
        return [pool.count(plan)["pairs"] for plan in plans], pool.record.pairs

    return run_on_pool(work, device, checkpoint=Checkpoint(path, every), **settings)


def count_in_part(plans, path, tiles=5):
    """The device fails after so many tiles, each of which it has reported."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(DeviceError, match="resumes"):
        patch.setattr(pace.Hand, "next_cost", lambda *arguments: 0)
        faults.inject(patch.setattr, faults.fail, after=tiles)
        count(plans, path, every=1e-9)


@pytest.mark.parametrize("edges", [FINE, COARSE], ids=["fine", "coarse"])
def test_a_job_resumes_on_any_device_with_other_blocks_as_default(path, device, edges, monkeypatch):
    plan = plan_of(cloud(1500), edges)
    count_in_part([plan], path)
    monkeypatch.setattr(numbering, "SMALLEST_BLOCK", 512)
    (table,), pairs = count([plan], path, device)
    assert np.array_equal(table.counts, true_counts(plan))
    assert 0 < pairs < plan.pair_count


def test_the_first_version_of_the_format_still_resumes(path):
    shutil.copy(SAMPLE, path)
    plan = sample_plan()
    (table,), pairs = count([plan], path)
    expected = brute_force(plan)["pairs"]
    assert np.array_equal(table.counts, expected.counts)
    np.testing.assert_allclose(table.weighted, expected.weighted, rtol=1e-10)
    assert 0 < pairs < plan.pair_count


def test_finished_plans_are_not_counted_again(path):
    plans = [plan_of(cloud(700, seed)) for seed in range(3)]
    count_in_part(plans, path, tiles=14)  # of 6 in each
    tables, pairs = count(plans, path)
    for plan, table in zip(plans, tables, strict=True):
        assert np.array_equal(table.counts, true_counts(plan))
    assert pairs < plans[0].pair_count


def test_a_drivers_own_error_is_given_by_its_message(path, monkeypatch):
    class LogicError(Exception):
        def __str__(self):
            return "OUT_OF_RESOURCES"

    def fail(count, run):
        raise LogicError(object())

    faults.inject(monkeypatch.setattr, fail)
    with pytest.raises(DeviceError, match="LogicError: OUT_OF_RESOURCES;"):
        count([plan_of(cloud(100))], path)


def test_a_stop_saves_and_says_so(path):
    stop, plan = Event(), plan_of(cloud(1500))
    with pytest.raises(Interrupted, match="the same command resumes"):
        count([plan], path, stop=stop, progress=lambda done: stop.set())
    assert np.array_equal(count([plan], path)[0][0].counts, true_counts(plan))


def test_the_checkpoint_of_another_job_is_refused_and_kept(path):
    points = cloud(1500)
    plan, nudged = plan_of(points), points.copy()
    nudged[-1, 2] = np.nextafter(nudged[-1, 2], 2)
    count_in_part([plan], path)
    saved = path.read_bytes()
    for other in (
        plan_of(nudged),
        plan_of(points[::-1]),
        plan_of(points, FINE * 1.001),
        plan_of(points, weights=np.ones(1500)),
        replace(plan, precision="single"),
        replace(plan, precision="u16"),
        replace(plan, offsets=True),
        replace(plan, box=np.full(3, 4.0)),
    ):
        with pytest.raises(InputError, match="another job"):
            count([other], path)
    assert path.read_bytes() == saved


def test_damage_anywhere_is_refused_or_harmless(path):
    whole, (expected,) = SAMPLE.read_bytes(), checkpoint_file.read(SAMPLE)
    rng, refused = np.random.default_rng(0), 0
    for place in rng.choice(len(whole), 300, replace=False):
        flipped = whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :]
        path.write_bytes(flipped if place % 8 else whole[:place])
        try:
            (saved,) = checkpoint_file.read(path)
        except InputError as error:
            assert "damaged" in str(error)
            refused += 1
        else:  # such as a date in the archive's directory
            np.testing.assert_equal(vars(saved), vars(expected))
    assert refused > 200


def test_a_later_version_is_refused(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint_file, "FORMAT_VERSION", 99)
        checkpoint_file.write(path, [])
    with pytest.raises(InputError, match="upgrade"):
        checkpoint_file.read(path)


def test_a_full_disk_costs_neither_the_checkpoint_nor_the_job(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "full")

    plan, stop = plan_of(cloud(1500)), Event()
    count_in_part([plan], path)
    saved = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.warns(DistpairsWarning, match="No space"), pytest.raises(Interrupted) as stopped:
        count([plan], path, stop=stop, progress=lambda done: stop.set())
    assert "is kept" not in str(stopped.value)
    with pytest.warns(DistpairsWarning, match="No space"):
        tables, _ = count([plan, plan], path, every=1e-9)
    assert np.array_equal(tables[0].counts, true_counts(plan))
    assert path.read_bytes() == saved
    assert list(path.parent.iterdir()) == [path]
