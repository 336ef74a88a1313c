"""Which rank drives what, on made-up nodes."""

import pytest

from distpairs.backends import discovery
from distpairs.backends.discovery import bind_device
from distpairs.base.errors import DistpairsWarning, InputError
from distpairs.mpi.binding import DeviceInfo, Offer, follow, share_cores, share_out
from distpairs.mpi.world import World

CPU = DeviceInfo("cpu", 0, "a processor", "cpu")
BOARD = DeviceInfo("fpga", 0, "a board", "board")
EMULATOR = DeviceInfo("fpga", 1, "an emulator", "emulator", by_default=False)


def gpus(*identities):
    return [DeviceInfo("cuda", index, "a GPU", name) for index, name in enumerate(identities)]


def offer(devices=(), cores=range(16), host="a"):
    return Offer(host, frozenset(cores), [CPU, *devices], {"cuda": "no driver"})


def bound(offers, devices=None):
    chosen = share_out(offers, devices and devices.split(","))
    return " ".join(info.identity for info in chosen), share_cores(offers, chosen)


@pytest.mark.parametrize(
    ("offers", "devices", "identities", "threads"),
    [
        ([offer()], None, "cpu", [16]),
        ([offer()] * 3, None, "cpu cpu cpu", [6, 5, 5]),
        ([offer(cores=[0, 1])] * 3, None, "cpu cpu cpu", [1, 1, 1]),
        ([offer(cores=range(k, 2 * k)) for k in (1, 2, 4)], None, "cpu cpu cpu", [1, 2, 4]),
        ([offer(gpus("A", "B"))], None, "A", [1]),
        ([offer(gpus("A", "B"))] * 4, None, "A B cpu cpu", [1, 1, 7, 7]),
        ([offer(gpus("A", "B"))] * 2, "cpu,cuda", "A cpu", [1, 15]),
        ([offer(gpus("A", "B"))] * 3, "cuda", "A B A", [1, 1, 1]),
        ([offer(gpus("A"))] * 2, "cpu", "cpu cpu", [8, 8]),
        ([offer([*gpus("A", "B"), BOARD])] * 2, "cuda,fpga", "A board", [1, 1]),
        ([offer([EMULATOR])] * 2, None, "cpu cpu", [8, 8]),
        ([offer([EMULATOR])] * 3, "cpu,fpga", "emulator cpu cpu", [1, 8, 7]),
        ([offer([BOARD, EMULATOR])] * 2, "fpga", "board board", [1, 1]),
    ],
)
def test_the_ranks_of_a_node_share_it_out(offers, devices, identities, threads):
    assert bound(offers, devices) == (identities, threads)


def test_slurm_shows_each_task_only_its_own_gpu_and_cores():
    offers = [offer(gpus(name), range(4 * k, 4 * k + 4)) for k, name in enumerate("ABCA")]
    assert bound(offers) == ("A B C cpu", [1, 1, 1, 4])


def test_nodes_of_unlike_kinds_in_any_order_of_ranks():
    nodes = [offer(host="plain"), offer(gpus("A"), host="gpu"), offer([BOARD], host="fpga")]
    assert bound(nodes * 2, "cpu,cuda,fpga") == ("cpu A board cpu cpu cpu", [8, 1, 1, 8, 15, 15])


def test_the_only_rank_that_sees_a_kind_drives_it():
    offers = [offer([*gpus("A"), BOARD]), offer(gpus("B"), host="b")]
    assert bound(offers, "cuda,fpga")[0] == "board B"


def test_a_board_with_a_binary_is_a_default_beside_a_gpu(monkeypatch):
    there = [DeviceInfo(kind, 0, kind, kind) for kind in ("cpu", "cuda", "opencl", "fpga")]
    monkeypatch.setattr(
        discovery, "search", lambda kinds: ([info for info in there if info.kind in kinds], {})
    )
    monkeypatch.setenv("DISTPAIRS_FPGA_BINARIES", "distances.aocx")
    assert bound([discovery._look_around(None, speak=True)] * 4)[0] == "cuda fpga cpu cpu"


def test_a_binary_that_cannot_be_used_by_default_is_a_warning(monkeypatch):
    monkeypatch.setenv("DISTPAIRS_FPGA_BINARIES", "misspelt.aocx")
    with pytest.warns(DistpairsWarning, match="misspelt"):
        bind_device(World()).close()


def test_a_large_cluster():
    offers = [offer(gpus("A", "B"), range(66), f"n{rank // 4}") for rank in range(4096)]
    assert bound(offers) == (" ".join(["A B cpu cpu"] * 1024), [1, 1, 32, 32] * 1024)


@pytest.mark.parametrize(
    ("offers", "devices", "cause"),
    [
        ([offer()], "cuda", "no cuda device was found: no driver"),
        ([offer(gpus("A"))], "cpu,cuda", "at least 2 ranks"),
        ([offer(gpus("A")), offer(host="b")], "cuda", "rank 1 on b has no cuda"),
    ],
)
def test_a_kind_that_is_named_must_be_driven(offers, devices, cause):
    with pytest.raises(InputError, match=cause):
        bound(offers, devices)


def test_an_explicit_binding_is_followed_or_refused():
    offers = [offer(gpus("A", "B"))] * 2
    assert [info.identity for info in follow(offers, [("cpu", 0), ("cuda", 1)], None)] == [
        "cpu",
        "B",
    ]
    with pytest.raises(InputError, match="rank 1 on a has no cuda:2"):
        follow(offers, [("cpu", 0), ("cuda", 2)], None)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"bind": "cpu,cpu"}, "2 devices for 1 ranks"),
        ({"bind": "gpu0"}, "'gpu0' is none"),
        ({"bind": "cpu", "devices": "cuda"}, "just the kinds"),
        ({"threads": 1.5}, "whole number"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        bind_device(World(), **settings)
