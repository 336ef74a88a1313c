"""The model of a cluster, against closed forms. test_hosts.py holds it to real traffic."""

import math
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from queries import query_of
from ranks.workloads import cloud

from distpairs.cli import main
from distpairs.pairs.bins import Bins
from distpairs.pairs.kernel import PairKernel
from distpairs.pairs.points import point_set
from distpairs.pairs.query import Product
from distpairs.tools import workload
from distpairs.tools.cluster import HOST_BYTES, Cluster, Spread, cost_growth

SAMPLE, POINT_BYTES, ROW_BYTES = 20_000, 25, 28


def in_a_box(reach):
    bins = Bins(np.linspace(0, reach, 201))
    query = query_of([point_set(cloud(SAMPLE))], [Product(0)], bins, box=np.ones(3))
    return query, PairKernel.of(query, range(1), range(1))


def spread(points, reach, cluster, read_by_all=True):
    alone = [5.0 * cluster.ranks] * cluster.ranks
    return Spread(*in_a_box(reach), points / SAMPLE, cluster, alone, read_by_all)


def test_a_small_job_is_copied_once_to_each_node():
    small = spread(5e6, 0.1, Cluster(ranks=8, nodes=4, link=1e9), read_by_all=False)
    assert not small.has_owners
    assert small.network_bytes == pytest.approx(3 * 5e6 * POINT_BYTES, rel=0.01)
    assert small.sending_seconds == pytest.approx(0.125)
    assert small.node_bytes == pytest.approx(
        2 * HOST_BYTES + 5e6 * (24 + POINT_BYTES + 4), rel=0.01
    )
    assert 5 < small.counting_seconds < 5.5


def test_with_room_for_all_a_rank_fetches_no_shard_twice():
    roomy, tight = (spread(2e7, 0.5, Cluster(2, 2, memory=memory)) for memory in (1e9, 5e7))
    crossing, others = 2e7 * ROW_BYTES / 2, 2e7 * POINT_BYTES / 2
    assert roomy.has_owners
    assert crossing + others < roomy.network_bytes < 1.01 * (crossing + 2 * others)
    assert tight.network_bytes > 2 * roomy.network_bytes


def test_a_slow_link_holds_up_the_counting():
    slow = spread(2e7, 0.5, Cluster(2, 2, link=1e6, memory=1e9))
    assert slow.counting_seconds == pytest.approx(2e7 * POINT_BYTES / 2 / 1e6, rel=0.05)


def test_no_node_holds_all_unless_rank_0_reads_them():
    by_all, by_one = (spread(4e7, 0.01, Cluster(8, 8), each) for each in (True, False))
    assert 5e6 * (24 + POINT_BYTES) < by_all.node_bytes - HOST_BYTES < 5e6 * 80
    assert by_one.node_bytes > 4e7 * 24


def test_the_work_grows_as_the_pairs_unless_leaves_are_wider_than_the_bins():
    assert 100**2 / 2 < cost_growth(*in_a_box(0.45), 100) <= 100**2
    assert 100 < cost_growth(*in_a_box(1e-4), 100) < 100**2 / 5


def test_nodes_share_the_hashing_of_large_files(monkeypatch):
    ticks = cycle([0, workload.HASHED_BYTES / 1e9])  # 1 GB/s
    monkeypatch.setattr(workload, "time", SimpleNamespace(thread_time=ticks.__next__))
    monkeypatch.setattr(workload, "usable_cores", lambda: range(8))
    for sizes, nodes, before, beside in [
        ([1e9, 2e9], 4, 0, 3),
        ([320e9], 1, 0, 320),
        ([320e9], 4, 10, 0),
        ([4e9, 4e9], 4, 4, 0),  # each is hashed whole
    ]:
        seconds = workload.hash_seconds(sizes, Cluster(nodes, nodes))
        assert seconds == pytest.approx((before, beside))


@pytest.mark.parametrize(
    ("frames", "growth", "seconds"), [(2, 1, 8), (9, 1, 16), (9, 100, 10), (257, 100, 33 * 8)]
)
def test_frames_are_dealt_whole_unless_they_are_few_and_large(frames, growth, seconds):
    """Each would take one of the eight ranks 8 s."""
    whole = workload.WholeJob("rdf", Cluster(8, 1), growth, 0.0, [])
    whole.add(workload.workload_of(in_a_box(0.1)[0], frames, frames, 1), [8.0 * frames] * 8)
    assert whole.phases["count"] == pytest.approx(seconds, rel=0.2)


def test_the_sums_of_finished_counts_stay_in_memory():
    peaks = []
    for counts in 1, 3:
        whole = workload.WholeJob("xi", Cluster(), 1, 0.0, [])
        whole.add(one := workload.workload_of(in_a_box(0.1)[0], counts, counts, 1), [1.0])
        peaks.append(whole.node_bytes)
    assert peaks[1] - peaks[0] == 2 * one.tiling.kernel.sums_nbytes


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("points.npy", cloud(SAMPLE))
    job = 'kind = "xi"\ndata = "points.npy"\nbins = "lin:0:0.02:60"\nbox = 1\ndevices = "cpu"'
    Path("job.toml").write_text(job)
    Path("wave.toml").write_text('kind = "scatter"\nshape = "sphere:radius=20"')

    def run(words, status=0):
        assert main(["predict", *words.split()]) == status
        return "".join(capsys.readouterr())

    return run


def test_a_sample_stands_for_a_large_job(predict):
    printed = predict("job.toml --sample 0.001 --nodes 4 --network 10")
    assert f"{math.comb(20_000_000, 2):.3g} pairs" in printed
    assert "whole job on 4 ranks" in printed
    assert f"send {2e7 * ROW_BYTES * 3 / 4 / 4 / 1.25e9:.3g} s" in printed
    assert "shared out among owners" in printed


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("job.toml --sample 1e-5 --nodes 4", "a sample needs 262,144"),
        ("job.toml --sample 0.1 --board zcu102", "takes no sample"),
        ("wave.toml --sample 0.1", "not for scatter"),
    ],
)
def test_bad_input_is_named(predict, words, cause):
    assert cause in predict(words, status=2)
