"""Run as `mpiexec -n 3 python -m pytest --with-mpi -m mpi`, with two ranks or more."""

import pickle
import tempfile
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
from queries import on_pool
from ranks import faults
from ranks.workloads import COARSE, FINE, changing_frames, cloud, one_set, true_counts

import distpairs
from distpairs import count_pairs
from distpairs.backends.cpu.driver import CpuDriver
from distpairs.base.errors import DeviceError, DistpairsWarning, InputError, Interrupted
from distpairs.engine import roster
from distpairs.engine.checkpoint import Checkpoint
from distpairs.engine.messages import Load
from distpairs.engine.worker import Worker
from distpairs.mpi import messages, sharing
from distpairs.mpi.messages import PARTS, SIZES, Messenger
from distpairs.mpi.world import World
from distpairs.tools.scaling import Study
from distpairs.tools.simulation import Overheads, measure_overheads

pytestmark = [pytest.mark.mpi(min_size=2), pytest.mark.timeout(60, method="thread")]


@pytest.fixture
def comm():
    from mpi4py import MPI

    return MPI.COMM_WORLD


@pytest.fixture(scope="module")
def job():
    query = one_set(cloud(3000))
    return query, true_counts(query)


def count_on_cpus(query, comm, **settings):
    """The counts, the pairs that each rank counted, and rank 0's warnings."""

    def work(pool):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            counts = pool.count(query)["pairs"]["count"]
        return counts, [rank.pairs for rank in pool.record.ranks], [str(w.message) for w in caught]

    return on_pool(work, "cpu", threads=1, comm=comm, **settings)


@pytest.mark.parametrize("edges", [FINE, COARSE], ids=["fine", "coarse"])
def test_every_rank_gets_the_counts_of_brute_force(comm, edges):
    points = cloud(2000)
    own = (points, edges) if comm.rank == 0 else (None, None)
    counted = count_pairs(own[0], edges=own[1], devices="cpu", comm=comm)
    assert np.array_equal(counted.counts, true_counts(one_set(points, edges)))


def test_only_the_inputs_of_rank_0_count(comm):
    points, edges = (None, [0, 1]) if comm.rank else (cloud(500), FINE)
    counted = count_pairs(points, edges=edges, devices="cpu", comm=comm)
    assert np.array_equal(counted.counts, true_counts(one_set(cloud(500))))


def test_every_rank_does_some_of_the_work(comm, job):
    counts, pairs, _ = count_on_cpus(job[0], comm)
    assert np.array_equal(counts, job[1])
    assert min(pairs) > 0
    assert sum(pairs) == job[0].pair_count


@pytest.mark.parametrize("points", [0, 1, 2, 40])
def test_more_ranks_than_tiles(comm, points):
    counted = count_pairs(cloud(points), edges=FINE, devices="cpu", comm=comm)
    assert np.array_equal(counted.counts, true_counts(one_set(cloud(points))))


def test_labels_weights_and_a_box_as_in_one_process(comm):
    rng = np.random.default_rng(1)
    points, other = cloud(1500), cloud(900, seed=2)
    job = {"edges": COARSE / 2, "box": 1, "devices": "cpu"}
    job |= {"labels": rng.choice([0, 2, 5], 1500), "other_weights": rng.random(900)}
    together, alone = (count_pairs(points, other, **job, comm=c) for c in (comm, None))
    assert together.labels.tolist() == [0, 2, 5]
    assert np.array_equal(together.by_label, alone.by_label)
    np.testing.assert_allclose(together.weighted, alone.weighted, rtol=1e-10)


def test_sub_communicators_run_different_jobs_at_once(comm):
    colour = int(comm.rank == 0)
    part = comm.Split(colour, key=-comm.rank)
    points = cloud(1000, seed=colour)
    counted = count_pairs(points, edges=FINE, devices="cpu", comm=part)
    part.Free()
    assert np.array_equal(counted.counts, true_counts(one_set(points)))


def test_the_callers_own_messages_are_left_alone(comm):
    sending = comm.isend("mine", (comm.rank + 1) % comm.size)
    count_pairs(cloud(1000), edges=FINE, devices="cpu", comm=comm)
    assert comm.recv() == "mine"
    sending.wait()


def test_the_ranks_of_a_node_write_into_one_buffer(comm):
    from mpi4py import MPI

    node, nodes = comm.Split_type(MPI.COMM_TYPE_SHARED), sharing.Nodes(World(comm))
    buffer = nodes.allocate(sharing.WORTH_SHARING)
    buffer[node.rank] = 1 + node.rank
    node.Barrier()
    assert buffer[: node.size].tolist() == list(range(1, node.size + 1))
    nodes.close()
    node.Free()


@pytest.mark.parametrize("room", [True, False], ids=["shared", "no room to share"])
def test_points_reach_every_rank_in_pieces(comm, job, monkeypatch, room):
    def full(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr(sharing, "WORTH_SHARING", 0)
    monkeypatch.setattr(sharing, "PIECE", 10_000)
    if not room:
        monkeypatch.setattr(sharing.os, "posix_fallocate", full)
    assert np.array_equal(count_on_cpus(job[0], comm)[0], job[1])


def test_several_queries_on_one_pool(comm):
    queries = [one_set(cloud(size), edges) for size in (900, 1, 1200) for edges in (FINE, COARSE)]
    counted = on_pool(
        lambda pool: [pool.count(query)["pairs"]["count"] for query in queries], "cpu", comm=comm
    )
    for query, counts in zip(queries, counted, strict=True):
        assert np.array_equal(counts, true_counts(query))


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"edges": [2, 1]}, "edges"), ({"devices": "abacus"}, "abacus"), ({"threads": 0}, "threads")],
)
def test_bad_input_on_rank_0_is_raised_on_every_rank(comm, change, cause):
    arguments = {"edges": FINE, "devices": "cpu"} | (change if comm.rank == 0 else {})
    with pytest.raises(InputError, match=cause):
        count_pairs(cloud(10), **arguments, comm=comm)


def test_an_error_that_cannot_be_pickled_reaches_every_rank(comm, job):
    def work(pool):
        pool.count(job[0])
        raise RuntimeError("between two queries", threading.Lock())

    with pytest.raises(Exception, match="between two queries"):
        on_pool(work, "cpu", comm=comm)


def test_a_device_that_refuses_the_query_fails_the_job(comm, job, monkeypatch):
    def refuse(driver, layout):
        raise InputError("too many bins")

    if comm.rank == 1:
        monkeypatch.setattr(CpuDriver, "check", refuse)
    with pytest.raises(InputError, match=r"rank 1.*too many bins"):
        count_on_cpus(job[0], comm)


@pytest.mark.parametrize("broken", [0, 1])
@pytest.mark.parametrize("fault", [faults.fail, faults.skip_a_tile])
def test_a_failed_devices_tiles_go_to_the_others(comm, job, monkeypatch, fault, broken):
    if comm.rank == broken:
        faults.inject(monkeypatch.setattr, fault)
    counts, pairs, warned = count_on_cpus(job[0], comm)
    assert np.array_equal(counts, job[1])
    assert pairs[broken] == 0
    assert len(warned) == 1
    assert f"rank {broken}" in warned[0]


def test_a_stalled_device_holds_up_neither_its_query_nor_the_next(comm, job, monkeypatch):
    released, stalled = threading.Event(), []
    if comm.rank == 1:
        stalled = faults.inject(monkeypatch.setattr, lambda count, tiles: released.wait())
    counted = on_pool(
        lambda pool: [pool.count(job[0])["pairs"]["count"] for _ in range(3)], "cpu", comm=comm
    )
    released.set()
    assert bool(stalled) == (comm.rank == 1)
    assert all(np.array_equal(counts, job[1]) for counts in counted)


def freeze_at(kind, thawed, monkeypatch):
    """This rank stops at its first order of that kind, until the file `thawed` exists."""
    obey = Worker.obey

    def freeze(worker, order):
        while isinstance(order, kind) and not thawed.exists():
            time.sleep(0.01)
        obey(worker, order)

    monkeypatch.setattr(Worker, "obey", freeze)


def test_a_frozen_rank_holds_up_no_later_query_and_gets_the_value(comm, job, monkeypatch, tmp_path):
    thawed = comm.bcast(tmp_path / "thawed")

    def work(pool):
        with pytest.warns(DistpairsWarning, match="rank 1 .* stopped answering"):
            counted = [pool.count(job[0])["pairs"]["count"] for _ in range(3)]
        thawed.touch()
        return counted

    monkeypatch.setattr(roster, "PATIENCE_SECONDS", 0.5)
    if comm.rank == 1:
        freeze_at(range, thawed, monkeypatch)
    assert np.array_equal(on_pool(work, "cpu", comm=comm), [job[1]] * 3)


def test_a_rank_that_freezes_before_it_takes_the_work_is_given_up(comm, job, tmp_path, monkeypatch):
    """The others take it during the roll call."""
    thawed = comm.bcast(tmp_path / "thawed")

    def work(pool):
        with pytest.warns(DistpairsWarning, match="rank 1 .* stopped answering"):
            counted = pool.count(job[0])["pairs"]["count"]
        thawed.touch()
        return counted

    monkeypatch.setattr(roster, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(roster, "BUSY_PATIENCES", 0)
    if comm.rank == 1:
        freeze_at(Load, thawed, monkeypatch)
    assert np.array_equal(on_pool(work, "cpu", comm=comm), job[1])


def test_a_message_whose_sender_has_frozen_holds_up_no_other_work(comm):
    messenger, received = Messenger(World(comm)), None
    if comm.rank == 1:  # the first half of a message
        messenger._comm.send([len(pickled := pickle.dumps("late"))], 0, SIZES)
    while comm.rank == 0 and not messenger.is_busy():
        assert messenger.receive() is None
    comm.Barrier()
    if comm.rank == 1:
        messenger._comm.Send(pickled, 0, PARTS)
    while comm.rank == 0 and received is None:
        received = messenger.receive()
    messenger.close()
    assert comm.bcast(received) == "late"


def test_frames_are_shared_out_and_give_the_bits_of_one_process(comm):
    frames = changing_frames(30, weighted=True)
    shares = on_pool(
        lambda pool: (pool.count_frames(frames), [rank.pairs for rank in pool.record.ranks]),
        "cpu",
        comm=comm,
    )
    np.testing.assert_equal(shares[0], on_pool(lambda pool: pool.count_frames(frames), "cpu"))
    assert min(shares[1]) > 0


def test_an_order_too_large_to_send_to_each_rank_is_broadcast(comm, monkeypatch):
    frames = changing_frames(30, weighted=True)
    monkeypatch.setattr(roster, "MOST_REPEATED_BYTES", 1000)
    monkeypatch.setattr(messages, "SMALLEST_APART", 100)
    together, alone = (
        on_pool(lambda c: c.count_frames(frames), "cpu", comm=on) for on in (comm, None)
    )
    np.testing.assert_equal(together, alone)


def test_a_message_of_very_many_arrays_takes_few_requests(comm):
    messenger, arrays = Messenger(World(comm)), [np.full(2048, k) for k in range(5000)]
    if comm.rank == 0:
        messenger.send(1, arrays)
        assert len(messenger._sending) < 2100
    while comm.rank == 1 and (received := messenger.receive()) is None:
        pass
    messenger.close()
    assert comm.rank != 1 or np.array_equal(received, arrays)


def test_what_a_device_counted_before_it_failed_is_kept(comm, job, monkeypatch):
    if comm.rank == 1:
        faults.inject(monkeypatch.setattr, faults.fail, after=1)
    counts, pairs, _ = count_on_cpus(job[0], comm)
    assert np.array_equal(counts, job[1])
    assert pairs[1] > 0


def test_the_job_fails_when_every_device_has(comm, job, monkeypatch):
    faults.inject(monkeypatch.setattr, faults.fail)
    with pytest.raises(DeviceError, match="fell off the bus"):
        count_on_cpus(job[0], comm)


def test_a_signal_on_any_rank_stops_all_and_fewer_ranks_resume(comm, job, monkeypatch):
    stop, released = threading.Event(), threading.Event()

    def signal_midway(count, tiles):
        if comm.rank == comm.size - 1:
            stop.set()
        released.wait()

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.checkpoint")
        with monkeypatch.context() as patch, pytest.raises(Interrupted, match="resumes"):
            faults.inject(patch.setattr, signal_midway, after=1)
            count_on_cpus(job[0], comm, checkpoint=Checkpoint(path, 0.0), stop=stop)
        released.set()
        if comm.rank == 0:
            counts, _, _ = count_on_cpus(job[0], None, checkpoint=Checkpoint(path, 60))
            assert np.array_equal(counts, job[1])


@pytest.mark.parametrize("edges", [FINE, COARSE], ids=["fine", "coarse"])
def test_an_accelerator_and_cpus_share_a_job(comm, device, edges):
    if device == "cpu":
        pytest.skip("the other tests cover CPUs alone")
    query = one_set(cloud(3000), edges)
    counts, ranks = on_pool(
        lambda pool: (pool.count(query)["pairs"]["count"], pool.record.ranks),
        f"cpu,{device}",
        comm=comm,
    )
    assert np.array_equal(counts, true_counts(query))
    assert {rank.kind for rank in ranks} == {"cpu", device}
    assert device != "cuda" or all(rank.pairs for rank in ranks)


def test_a_scaling_study_holds_the_pairs_or_the_load(comm):
    studies = Study(World(comm), "cpu", 1, None).of_example("ball", [1, comm.size], seconds=0.02)
    (alone, strong), (_, weak) = studies["strong"], studies["weak"]
    assert len(strong.devices) == len(weak.devices) == comm.size
    assert strong.pairs == alone.pairs
    assert weak.pairs == pytest.approx(comm.size * alone.pairs, rel=0.05)
    assert 0 < measure_overheads(World(comm)).request_seconds != Overheads().request_seconds


@pytest.mark.parametrize("form", [np.asarray, lambda a: dict(zip("xyz", a.T, strict=True))])
def test_ranks_that_pass_their_own_rows_must_say_so(comm, form):
    shares = np.random.default_rng(0).random((comm.size, 200, 3))
    on_all = {"comm": comm, "devices": "cpu"}
    calls = [
        lambda rows: distpairs.count_pairs(rows, edges=[0, 0.2], **on_all),
        lambda rows: distpairs.PairCounter(rows, **on_all).close(),
        lambda rows: distpairs.xi(form(rows), bins=[0, 0.2], box=1, **on_all),
    ]
    for call in calls:
        with warnings.catch_warnings(action="error", category=distpairs.DistpairsWarning):
            with pytest.raises(distpairs.InputError, match="rank 1 passes other points"):
                call(shares[comm.rank])
            call(shares[0])
            call(shares[0][: 0 if comm.rank else None])
