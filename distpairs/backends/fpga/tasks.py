"""What an FPGA's units read: tasks made of tiles, and points and edges in a build's numbers."""

import math
from dataclasses import dataclass

import numpy as np

from distpairs.backends.fpga.pair_designs import PairDesign
from distpairs.base.errors import InputError
from distpairs.base.kernels import Header
from distpairs.pairs.index import Shard
from distpairs.pairs.kernel import PairKernel
from distpairs.pairs.query import RowRule
from distpairs.pairs.tiles import A_SECOND, LOWER_FIRST, Tiling

_SHARED = Header("pairs/fpga/tasks.h")
TASK, GEOMETRY = np.dtype(_SHARED.struct("Task")), np.dtype(_SHARED.struct("Geometry"))
GRID_BITS = 31  # of a 32-bit coordinate
# Rounding both points moves a distance by up to √3 steps, the box by √3/2, and an edge by 1/2.
ERROR_STEPS = 3.2
SINGLE_ERROR = 2.0**-20  # of the last edge: what precision="single" may move a distance by


@dataclass(frozen=True)
class Listing:
    tasks: np.ndarray
    dismissed: int  # the pairs of tiles whose boxes miss the bins


def list_tasks(
    tiling: Tiling, numbers: np.ndarray, design: PairDesign, slack: float = 0
) -> Listing:
    """The tasks of these tiles. `slack` is how far the build's arithmetic may move a distance."""
    kernel, strips = tiling.kernel, tiling.strips
    strip = strips[np.searchsorted(strips["first_tile"], numbers, side="right") - 1]
    a = tiling.a["blocks"][strip["a"]]
    b = tiling.b["blocks"][strip["first_b"] + (numbers - strip["first_tile"])]
    b["start"] += 0 if tiling.a is tiling.b else tiling.a.sizes.points
    diagonal = a["start"] == b["start"]

    near, far = _reach(_box(tiling), a, b)
    if slack:
        near, far = np.maximum(np.sqrt(near) - slack, 0) ** 2, (np.sqrt(far) + slack) ** 2
    first_slot, last_slot = np.searchsorted(kernel.tables[: kernel.bins + 1], [near, far], "right")
    bins = kernel.bins
    missed = (first_slot > bins) | (last_slot == 0)
    size = a["size"].astype(np.int64)
    pairs = np.where(diagonal, size * (size - 1) // 2, size * b["size"])

    tasks = np.zeros(len(numbers), TASK)
    tasks["first_a"], tasks["size_a"] = a["start"], a["size"]
    tasks["first_b"], tasks["size_b"] = b["start"], b["size"]
    tasks["diagonal"], tasks["rows"] = diagonal, _rows(kernel, strip, a["label"], b["label"])
    tasks["first_bin"] = np.maximum(first_slot - 1, 0)
    tasks["bins"] = np.minimum(last_slot, bins) - tasks["first_bin"]
    tasks = _cut(tasks[~missed], "first_bin", "bins", design.bins)
    steps_a_point = -(-tasks["size_b"].astype(np.int64) // design.unroll)
    tasks = _cut(tasks, "first_a", "size_a", design.most_steps(kernel) // steps_a_point)
    return Listing(tasks, int(pairs[missed].sum()))


def _reach(box: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest squared distances, step for step as a unit finds them."""
    with np.errstate(over="ignore"):
        ahead, behind = (
            a["bounds"]["low"] - b["bounds"]["high"],
            b["bounds"]["low"] - a["bounds"]["high"],
        )
        near, far = np.maximum(np.maximum(ahead, behind), 0), -np.minimum(ahead, behind)
        near, far = np.fmin(near, box - far), np.fmin(far, box - near)
        near, far = (near * near).T, (far * far).T
        return (near[0] + near[1]) + near[2], (far[0] + far[1]) + far[2]


def _rows(kernel: PairKernel, strip: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each tile's two rows, from its labels. The second is -1 if there is only one."""
    first, width, none = strip["first_row"], strip["row_width"], np.full(len(strip), -1)
    swapped = (strip["order"] == A_SECOND) | ((strip["order"] == LOWER_FIRST) & (a > b))
    a, b = np.where(swapped, (b, a), (a, b))
    match RowRule(kernel.settings.rows):
        case RowRule.TOTAL:
            rows = first, none
        case RowRule.BY_LABEL:
            rows = first + a * width + b, none
        case RowRule.BY_REGION:
            rows = first + (a != b) * width + a, np.where(a == b, none, first + 2 * width + b)
    return np.transpose(rows)


def _cut(tasks: np.ndarray, first: str, size: str, most: int | np.ndarray) -> np.ndarray:
    """Cuts the range of each task that two fields describe into pieces of `most` at most."""
    most = np.broadcast_to(most, len(tasks))
    counts = -(-tasks[size] // most)
    pieces, most = np.repeat(tasks, counts), np.repeat(most, counts)
    before = (np.arange(len(pieces)) - np.repeat(np.cumsum(counts) - counts, counts)) * most
    pieces[first] += before
    pieces[size] = np.minimum(pieces[size] - before, most)
    return pieces


@dataclass(frozen=True)
class Numbers:
    arrays: list[np.ndarray]  # a unit's first arguments
    slack: float  # the most by which a distance moves


def in_bits(tiling: Tiling, bits: int) -> Numbers:
    kernel, axis = tiling.kernel, tiling.kernel.settings.first
    shards = dict.fromkeys([tiling.a, tiling.b])
    xyz, squares = np.hstack([shard["xyz"] for shard in shards]), kernel.tables[: kernel.bins + 1]
    geometry = np.zeros(1, GEOMETRY)
    geometry["box"], geometry["point_stride"] = _box(tiling), xyz.shape[1]
    geometry["first_edge"], geometry["weighted"] = axis.first_edge, kernel.has("weight")
    geometry["per_width"] = kernel.has("equal") * axis.per_width
    edges, slack = np.sqrt(squares), 0.0

    if bits < 64:
        origin, step = np.zeros(3), 1.0
        if not kernel.settings.u16:
            origin, step, geometry["shift"] = _grid(tiling, edges)
            slack = ERROR_STEPS * step + kernel.has("equal") * axis.unevenness * (
                edges[1] - edges[0]
            )
            edges = edges / step
            squares = np.minimum(np.ceil(edges * edges), 3.5 * 2.0**62)  # past any pair's
        grid = np.rint((xyz - origin[:, None]) / step).clip(0, 2**bits - 1)  # which moves padding
        xyz, squares = grid.astype(f"u{bits // 8}"), squares.astype(np.uint64)
        geometry["box"] = np.minimum(np.rint(geometry["box"] / step), 2.0 ** (bits + 1))
        geometry["first_edge"] = np.rint(geometry["first_edge"] / step)
        geometry["per_width"] *= step
    weights = np.concatenate(list(map(_weights, shards))) if kernel.has("weight") else np.empty(0)
    return Numbers([geometry, xyz, weights, squares, np.append(edges, np.inf)], slack)


def _box(tiling: Tiling) -> np.ndarray:
    """In open space, so large that no way around is shorter."""
    boxes = tiling.a["boxes"]
    if boxes["triclinic"].any() or (boxes["vectors"] != boxes["vectors"][0]).any():
        raise InputError("the FPGA designs take no triclinic box, and none that changes")
    return np.diagonal(boxes["vectors"][0]) if boxes["periodic"][0] else np.full(3, np.inf)


def _weights(shard: Shard) -> np.ndarray:
    """The designs sum float64, so they get the weights at their true sizes."""
    if not shard.sizes.weighted:
        return np.ones(shard.sizes.points)
    exponents = np.repeat(shard["blocks"]["exponent"], shard["blocks"]["size"])
    return np.ldexp(shard["weights"], np.resize(exponents, shard.sizes.points))


def _grid(tiling: Tiling, edges: np.ndarray) -> tuple[np.ndarray, float, int]:
    """The origin and step of the finest grid on which a bin's mean width is 2^shift steps."""
    blocks, kernel = np.concatenate([tiling.a["blocks"], tiling.b["blocks"]]), tiling.kernel
    per_width = kernel.has("equal") * kernel.settings.first.per_width
    origin = blocks["bounds"]["low"].min(axis=0)
    span = float((blocks["bounds"]["high"].max(axis=0) - origin).max())
    width = 1 / per_width if per_width else (edges[-1] - edges[0]) / (len(edges) - 1)
    shift = GRID_BITS - math.frexp(max(span / width, 1) * (1 + 2.0**-20))[1]
    step = math.ldexp(width, -shift)
    if shift < 0 or not math.isfinite(span) or not ERROR_STEPS * step <= SINGLE_ERROR * edges[-1]:
        raise InputError(
            f"the points span {span:.3g}, too much for 32-bit coordinates with these bins: "
            "use a build with --coordinate-bits 64"
        )
    return origin, step, shift
