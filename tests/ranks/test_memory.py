import numpy as np
import pytest
from ranks.workloads import cloud

from distpairs import count_pairs
from distpairs.base import host as memory
from distpairs.base.errors import InputError


def test_each_threads_own_histogram_is_allowed_for(monkeypatch):
    monkeypatch.setattr(memory, "host_memory", lambda: 2e8)
    job = {"edges": np.linspace(0, 2, 1_000_001), "devices": "cpu"}
    assert count_pairs(cloud(10), **job, threads=1).counts.sum() == 45
    with pytest.raises(InputError, match="GB of memory"):
        count_pairs(cloud(10), **job, threads=64)
