"""Makes a shard on a GPU that can sort, so that the points cross to it once, and unsorted."""

from itertools import pairwise
from typing import TypeGuard

import numpy as np

from distpairs.backends.device import Accelerator, Device, DeviceArray
from distpairs.backends.gpu import by_value
from distpairs.pairs.index import LEAF, Shard
from distpairs.pairs.points import PointSet
from distpairs.pairs.sorting import BlockPlan, Groups, fill_tables

GROUP_SIZE = 256
FEWEST_POINTS = 50_000  # in a mean set; for fewer, the launches take longer than the host's sort
LEAST_PLACE_BITS = 8  # that a key must have left for a point's place across its range
SORTING_BYTES = 72  # for each point of the set that is being sorted


def suits(device: Device, plan: BlockPlan) -> TypeGuard[Accelerator]:
    if not (isinstance(device, Accelerator) and device.can_sort):
        return False
    sizes = list(map(len, plan.index.sets))
    if not sizes or sum(sizes) < FEWEST_POINTS * len(sizes):
        return False
    needed = (
        plan.sizes.nbytes
        + 4 * sum(sizes)
        + (SORTING_BYTES + 8 * plan.sizes.attribute_words) * max(sizes)
    )
    bits = max(sizes).bit_length() + plan.sizes.leaves.bit_length() + LEAST_PLACE_BITS
    return bits <= 64 and needed < device.free_bytes


def fill(device: Accelerator, shard: Shard, plan: BlockPlan) -> DeviceArray:
    """Returns the order. Of the host's copy of the shard, only blocks and boxes are filled."""
    fill_tables(shard, plan)
    arrays = {
        name: device.upload(piece)
        if name in ("blocks", "boxes")
        else device.zeros(piece.shape, piece.dtype)
        for name, piece in shard.pieces.items()
    }
    order = device.zeros((shard.sizes.points - LEAF,), np.dtype(np.uint32))
    firsts = plan.blocks["set"].searchsorted(range(len(plan.groups) + 1)).tolist()
    for points, groups, (first, stop) in zip(
        plan.index.sets, plan.groups, pairwise(firsts), strict=True
    ):
        if first < stop:
            in_shard = [by_value(shard.struct.sizes), *arrays.values(), np.int64(first)]
            _fill_set(
                device,
                points,
                groups,
                plan.blocks[first:stop],
                plan.index.block_size,
                in_shard,
                order,
            )
    shard.pieces["blocks"][:] = device.download(arrays["blocks"])
    device.resident[shard] = list(arrays.values())
    return order


def _fill_set(
    device: Accelerator,
    points: PointSet,
    groups: Groups,
    blocks: np.ndarray,
    block_size: int,
    in_shard: list[DeviceArray],
    order: DeviceArray,
) -> None:
    def launch(name: str, count: int, *arguments: object) -> None:
        kernel = device.kernel("pairs/gpu/index.cu", name, {"GROUP_SIZE": GROUP_SIZE})
        kernel(count, GROUP_SIZE, *source, keys, *arguments)

    columns = points.positions, points.weights, points.labels, points.attributes, groups.classes
    types = float, float, np.int32, None, np.int32
    source = [
        device.upload(np.ascontiguousarray([] if c is None else c, t).reshape(-1).view(np.uint8))
        for c, t in zip(columns, types, strict=True)
    ]
    given = sum((column is not None) << k for k, column in enumerate(columns[1:4]))
    row_bits = len(points).bit_length()
    source += [
        np.int64(len(points)),
        np.int64(len(groups.exponents)),
        np.int32(given),
        np.int32(row_bits),
    ]
    keys, new_keys = (device.zeros((len(points),), np.dtype(np.uint64)) for _ in range(2))
    launch("key_by_group", -(-len(points) // GROUP_SIZE))

    changes = np.any([np.diff(blocks[name]) for name in ("domain", "label", "exponent")], axis=0)
    bounds = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(blocks)]])
    if len(bounds) > 2:
        device.sort(keys)
    ends = np.column_stack([bounds[:-1], bounds[1:] - 1]).astype(np.int32)
    ends = device.upload(ends.repeat(np.diff(bounds), axis=0))
    leaves = np.add.reduceat(-(-blocks["size"] // LEAF), bounds[:-1])
    place_bits = np.int32(min(64 - row_bits - int(leaves.sum()).bit_length(), 24))
    for level in range(int(leaves.max() - 1).bit_length()):
        halving = np.int64(block_size), np.int32(level), place_bits
        launch("key_by_place", len(blocks), *in_shard, ends, *halving, new_keys)
        keys, new_keys = new_keys, keys
        device.sort(keys)
    launch("fill_blocks", len(blocks), *in_shard, order)
