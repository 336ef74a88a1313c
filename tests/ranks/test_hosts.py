"""Whole jobs on three hosts, which tests/hosts.sh makes, with points that have owners."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from queries import query_of
from ranks import test_launched
from ranks.test_launched import COUNT, OFTEN, POINTS, finish, send, start, wait_for
from ranks.workloads import cloud, one_set, true_counts
from scipy.spatial import cKDTree

from distpairs.engine import checkpoint
from distpairs.jobs.result import read_result
from distpairs.pairs.bins import Bins
from distpairs.pairs.kernel import PairKernel
from distpairs.pairs.points import point_set
from distpairs.pairs.query import Product
from distpairs.tools.cluster import Cluster, Spread

TESTS = Path(__file__).parents[1]
OWNED = [*COUNT, "--memory", "30kB"]
# The command, and then the bytes that have come in by this host's network card.
METERED = """
import socket, sys
from pathlib import Path
from distpairs.cli import main
status = main(sys.argv[1:])
card = Path("/proc/net/dev").read_text().partition("eth0:")[2]
Path(socket.gethostname()).write_text(card.split()[0])
sys.exit(status)
"""


@pytest.fixture(scope="module", autouse=True)
def hosts():
    if sys.platform != "linux" or not Path(sys.prefix, "bin/mpichversion").exists():
        pytest.skip("hosts need Linux, and the mpich extra")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
        patch.setattr(test_launched, "MPIEXEC", [TESTS / "hosts.sh"])
        tried = subprocess.run([TESTS / "hosts.sh", "-n", "1", "true"], capture_output=True)
        if tried.returncode:
            pytest.skip(f"no hosts can be made here: {tried.stderr.decode().strip()}")
        yield


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("points.npy", POINTS)


def saved_count():
    """Nothing but domains says which tiles a checkpoint of owners has."""
    ((_, arrays),) = checkpoint.read(Path("out.h5.checkpoint")).counts
    assert "domain_a" in arrays
    return arrays


def resume(ranks):
    assert "resuming from" in finish(start(ranks, *OWNED, module="distpairs"))
    result = read_result("out.h5")
    assert np.array_equal(result["counts"], true_counts(one_set(POINTS)))
    assert len({rank["host"] for rank in result.ranks}) == ranks
    return result.timings["pairs"] / result.attributes["pairs"]


@pytest.mark.parametrize("flags", [[], ["--memory", "3MB"]], ids=["copied", "owned"])
def test_counts_and_the_bytes_that_cross(flags):
    points, edges = cloud(400_000), np.linspace(0, 0.01, 11)
    np.save("points.npy", points)
    Path("metered.py").write_text(METERED)
    words = [*COUNT, "--bins", "lin:0:0.01:10", "--box", "1", *flags]
    finish(start(3, *words, module="metered"))
    result, pairs = (
        read_result("out.h5"),
        cKDTree(points, boxsize=1).query_pairs(0.01, output_type="ndarray"),
    )
    apart = np.subtract(*points[pairs.T])
    expected, _ = np.histogram(np.linalg.norm(apart - apart.round(), axis=1), edges)
    assert np.array_equal(result["counts"], expected)
    assert [rank["host"] for rank in result.ranks] == ["node1", "node2", "node3"]
    unrecorded = []
    for rank in result.ranks:
        metered = int(Path(rank["host"]).read_text())
        assert rank["network_bytes"] <= metered
        assert 30e6 < rank["peak_bytes"] < 300e6
        unrecorded += [rank["rank"]] * (metered > 1.1 * rank["network_bytes"] + 2e6)
    # The job does not wait to hear what a late rank has fetched for its last range.
    assert unrecorded in ([[], [1], [2]] if flags else [[]])
    assert (result.ranks[0]["network_bytes"] > 1e5) == bool(flags)  # only owners send it points

    query = query_of([point_set(points)], [Product(0)], Bins(edges), box=np.ones(3))
    cluster = Cluster(3, 3, memory=3e6 if flags else np.inf)
    model = Spread(query, PairKernel.of(query, range(1), range(1)), 1, cluster, [3.0] * 3)
    measured = sum(rank["network_bytes"] for rank in result.ranks)
    assert 1 / 3 < model.network_bytes / measured < 2  # on busy cores, ranks take over more work


def test_a_killed_job_resumes_on_other_hosts():
    job = start(3, *OWNED, *OFTEN)
    wait_for("*.checkpoint", job)
    while job.poll() is None and not saved_count()["sum_count"].any():
        time.sleep(0.01)
    send(signal.SIGKILL, [1])
    finish(job, status=None)
    assert job.returncode != 0
    assert 0 < resume(2) < 1


def test_an_owner_that_stops_answering_leaves_a_checkpoint_and_exits_with_75():
    output = finish(start(3, *OWNED, FREEZING_RANK="2"), status=75)
    assert "rank 2 on node3" in output
    assert "the same command resumes" in output
    assert saved_count()["done"] < 1
    resume(3)
