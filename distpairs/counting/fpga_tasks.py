"""Turns runs of tiles into the tasks that an FPGA's units read."""

from dataclasses import dataclass

import numpy as np

from distpairs.counting.fpga_designs import PairDesign
from distpairs.pairs.plan import Rows
from distpairs.pairs.tiles import Tiles

# This mirrors kernels/fpga/tasks.h.
TASK = np.dtype(
    [("first_a", "i8"), ("first_b", "i8"), ("rows", "i8", 2)]
    + [(name, "i4") for name in ("size_a", "size_b", "first_bin", "bins")]
    + [("diagonal", "i4"), ("first_tally", "i4")]
)


@dataclass(frozen=True)
class Listing:
    tasks: np.ndarray
    dismissed: int  # the pairs of tiles whose boxes miss the bins


def list_tasks(tiles: Tiles, numbers: np.ndarray, design: PairDesign, slack: float = 0) -> Listing:
    """The tasks of these tiles. `slack` is how far the build's arithmetic may move a distance."""
    strips, blocks = tiles.arrays["strips"], tiles.arrays["blocks"]
    strip = strips[np.searchsorted(strips["first_tile"], numbers, side="right") - 1]
    a, b = blocks[strip["a"]], blocks[strip["first_b"] + (numbers - strip["first_tile"])]
    diagonal = a["start"] == b["start"]

    near, far = _reach(tiles, a, b)
    if slack:
        near, far = np.maximum(np.sqrt(near) - slack, 0) ** 2, (np.sqrt(far) + slack) ** 2
    first_slot, last_slot = np.searchsorted(tiles.arrays["squared_edges"], [near, far], "right")
    bins = tiles.layout.bins
    missed = (first_slot > bins) | (last_slot == 0)
    size = a["size"].astype(np.int64)
    pairs = np.where(diagonal, size * (size - 1) // 2, size * b["size"])

    tasks = np.zeros(len(numbers), TASK)
    tasks["first_a"], tasks["size_a"] = a["start"], a["size"]
    tasks["first_b"], tasks["size_b"] = b["start"], b["size"]
    tasks["diagonal"], tasks["rows"] = diagonal, _rows(tiles, strip, a["label"], b["label"])
    tasks["first_bin"] = np.maximum(first_slot - 1, 0)
    tasks["bins"] = np.minimum(last_slot, bins) - tasks["first_bin"]
    tasks = _cut(tasks[~missed], "first_bin", "bins", design.bins)
    steps_a_point = -(-tasks["size_b"].astype(np.int64) // design.unroll)
    tasks = _cut(tasks, "first_a", "size_a", design.most_steps(tiles.layout) // steps_a_point)
    return Listing(tasks, int(pairs[missed].sum()))


def _reach(tiles: Tiles, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest squared distances, step for step as in kernels/pairs/tiles.h."""
    with np.errstate(over="ignore"):
        ahead, behind = a["low"] - b["high"], b["low"] - a["high"]
        near, far = np.maximum(np.maximum(ahead, behind), 0), -np.minimum(ahead, behind)
        if tiles.layout.has("periodic"):
            box = tiles.layout.settings["box"]
            near, far = np.minimum(near, box - far), np.minimum(far, box - near)
        near, far = (near * near).T, (far * far).T
        return (near[0] + near[1]) + near[2], (far[0] + far[1]) + far[2]


def _rows(tiles: Tiles, strip: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each tile's two rows, from its labels. The second is -1 if there is only one."""
    first, width, none = strip["first_row"], strip["row_width"], np.full(len(strip), -1)
    match Rows(int(tiles.layout.settings["rows"])):
        case Rows.TOTAL:
            rows = first, none
        case Rows.BY_LABEL:
            rows = first + a * width + b, none
        case Rows.BY_REGION:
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
