import os

import numpy as np
import pytest
from ranks.workloads import cloud

from distpairs import count_pairs
from distpairs.backends.discovery import bind_device
from distpairs.base import host as memory
from distpairs.base.errors import InputError
from distpairs.mpi.world import World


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
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_cpu_quota", memory._cpu_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8))
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert bind_device(World(), "cpu").threads == threads
    assert bind_device(World(), "cpu", threads=7).threads == 7
