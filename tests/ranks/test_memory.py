import gc
import os

import numpy as np
import pytest
from ranks.workloads import cloud

from distpairs import count_pairs, xi
from distpairs.backends.discovery import bind_device
from distpairs.base import host as memory
from distpairs.base.errors import InputError
from distpairs.mpi.world import World
from distpairs.pairs.channels import Sums


def pretend_cgroups(membership, files, folder, monkeypatch):
    for name, text in {"membership": membership, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    monkeypatch.setattr(memory, "MEMBERSHIP", folder / "membership")
    monkeypatch.setattr(memory, "CGROUPS", folder)


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/job/step", {"job/memory.max": "5000\n", "job/step/memory.max": "max\n"}, 5000),
        ("4:memory:/job/step\n0::/", {"memory/job/memory.limit_in_bytes": "6000\n"}, 6000),
        ("4:memory:/as/the/host/has/it", {"memory/memory.limit_in_bytes": "7000\n"}, 7000),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": "9223372036854771712\n"}, None),
    ],
)
def test_memory_is_the_least_limit_of_either_version(
    membership, files, limit, tmp_path, monkeypatch
):
    pretend_cgroups(membership, files, tmp_path, monkeypatch)
    assert memory.host_memory() == (limit or memory.installed_memory())


@pytest.mark.parametrize("as_on_macos", [False, True])
def test_reserving_room_keeps_what_is_written(as_on_macos, tmp_path, monkeypatch):
    if as_on_macos:
        monkeypatch.delattr(os, "posix_fallocate", raising=False)
    (path := tmp_path / "file").write_bytes(b"kept")
    with path.open("r+b") as file:
        memory.reserve(file.fileno(), 2, 3_000_000)
        memory.reserve(file.fileno(), 0, 10)
    assert path.read_bytes() == b"kept".ljust(3_000_002, b"\0")


def test_each_threads_own_histogram_is_allowed_for(monkeypatch):
    monkeypatch.setattr(memory, "host_memory", lambda: 2e8)
    job = {"edges": np.linspace(0, 2, 1_000_001), "devices": "cpu"}
    assert count_pairs(cloud(10), **job, threads=1).counts.sum() == 45
    with pytest.raises(InputError, match="GB of memory"):
        count_pairs(cloud(10), **job, threads=64)


@pytest.mark.parametrize(
    ("membership", "files", "variable", "threads"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, "", 3),
        (
            "3:cpu,cpuacct:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "200000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
            "",
            2,
        ),
        ("0::/", {"cpu.max": "max 100000"}, "5,2", 5),
        ("0::/", {}, "all", 8),
    ],
)
def test_default_threads_respect_a_quota_and_openmp(
    membership, files, variable, threads, tmp_path, monkeypatch
):
    pretend_cgroups(membership, files, tmp_path, monkeypatch)
    monkeypatch.setattr(memory, "_cpu_quota", memory._cpu_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8))
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert bind_device(World(), "cpu").threads == threads
    assert bind_device(World(), "cpu", threads=7).threads == 7


def test_a_finished_job_leaves_no_sums_for_the_garbage_collector(tmp_path):
    """A loop of jobs makes too few objects to set that off."""

    def held():
        return sum(type(one) is Sums for one in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = held()
        xi(cloud(500), bins="lin:0.1:0.3:3", box=1, output=tmp_path / "xi.h5")
        assert held() == before
    finally:
        gc.enable()
