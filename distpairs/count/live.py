"""`LiveCounts`: counts that follow points as they move. kernels/count/live.h has the method."""

import math
from ctypes import addressof
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from distpairs.base.errors import DistpairsError, InputError
from distpairs.base.kernels import Header, address, aligned_zeros, call, function
from distpairs.count.api import Labelled, Request
from distpairs.engine.pool import Pool
from distpairs.jobs.progress import ProgressDisplay
from distpairs.pairs.axes import HALF_ULP
from distpairs.pairs.box import box_struct, heights, inverse_of, periodic_box, vectors_of
from distpairs.pairs.kernel import PairKernel
from distpairs.pairs.points import real_array, require_finite

_HEADER = Header("count/live.h")
LIVE, BUCKET, CHUNK = _HEADER.struct("Live"), _HEADER.struct("Bucket"), _HEADER.constant("CHUNK")
MOST_CELLS = 2**20  # along a vector of a box
WORST_SKEW = 1e4  # beyond it, float32 tells nothing


class LiveIndex:
    """The C struct `Live`, and the arrays that it points to."""

    def __init__(
        self, given: Labelled, edges: ArrayLike, box: np.ndarray | None, threads: int | None = None
    ) -> None:
        request, size = Request(given, box, edges=edges), len(given.points)
        self.edges, labels = request.query.bins.edges, given.points.label_count
        with ProgressDisplay() as progress, Pool("cpu", threads, progress=progress) as pool:
            table = pool.run(lambda coordinator: coordinator.count(request.query))["pairs"]
        self.tallies = np.array(table["count"]).reshape(labels, labels, len(self.edges) - 1)
        self.points = np.array(given.points.positions, order="C")
        self.labels = np.zeros(size, np.int32) if given.labels is None else given.points.labels

        self._kernel = kernel = PairKernel.of(request.query, range(1), range(1))
        live = self.struct = LIVE(box=box_struct(box), size=size, label_count=labels)
        live.query.settings = kernel.settings
        live.query.tables, live.query.lookups = address(kernel.tables), address(kernel.lookups)
        _set_space(live, self.points, float(self.edges[-1]), box)

        buckets = 1 << (size // 8).bit_length()  # so that sparse points share their chunks
        chunks, live.bucket_mask = 1 + size // CHUNK + buckets, buckets - 1
        self._arrays = {
            "points": self.points,
            "labels": self.labels,
            "places": np.zeros(size, np.int64),
            "rows": np.zeros((chunks, CHUNK), np.int32),
            "chunks": aligned_zeros((chunks, 4, CHUNK), np.uint32),
            "next": np.zeros(chunks, np.int32),
            "buckets": np.zeros(buckets, BUCKET),
            "found": np.zeros(size + CHUNK, np.uint32),
            "tallies": self.tallies,
        }
        for name, array in self._arrays.items():
            setattr(live, name, address(array))
        call("fill_buckets", live)

    def by_label(self) -> np.ndarray:
        """[a, b, bin], with a <= b filled."""
        a, b = np.indices(self.tallies.shape[:2])[..., None]
        return self.tallies * (a <= b) + self.tallies.swapaxes(0, 1) * (a < b)


@np.errstate(all="ignore")
def _set_space(live: Any, points: np.ndarray, reach: float, box: np.ndarray | None) -> None:
    """The fractions, the cells and the filter's errors."""
    scale, periodic = live.query.settings.scale, box is not None
    if box is None:
        # Medians, since one point may be parked far from the rest.
        middle = np.quantile(points, 0.5, axis=0, method="lower") if len(points) else np.zeros(3)
        extent = np.abs(points - middle).max(initial=0)
        live.origin[:] = middle
        box = np.full(3, 64 * max(min(extent, 256 * reach), 1 / scale) if scale else 1.0)
    vectors, sides = vectors_of(box), heights(box)
    lengths = np.hypot.reduce(vectors, axis=1)
    skew = (lengths / sides).sum()  # magnifies rounding, on the way from fractions to lengths
    np.ctypeslib.as_array(live.to_fractions)[:] = inverse_of(box)

    shares = reach / sides * 1.001 + 2.0**-50 * skew**2
    cells = 1 / shares
    if periodic:  # among fewer than four cells, a search meets them all
        cells = np.where(cells >= 4, np.floor(cells.clip(max=MOST_CELLS)), 1)
    shares[cells == 1 if periodic else ~np.isfinite(cells * shares)] = 0
    live.cells[:], live.reach[:] = np.nan_to_num(cells), np.nan_to_num(cells * shares)

    live.slack = live.outer = math.inf
    if scale and skew < WORST_SKEW and lengths.sum() * scale < 2.0**40:
        np.ctypeslib.as_array(live.vectors)[:] = vectors * scale * 2.0**-32
        # A step, a vector and their product are rounded, and in a skewed box two sums. The sum
        # of squares adds 2u, the root u, and the scaling to bins 3u.
        live.error_share = HALF_ULP * (6 + (3 if box.ndim == 1 else 5 * skew))
        live.slack = lengths.sum() * scale * (2.0**-32 + 2.0**-50 * skew**2) + 2.0**-49
        live.outer = np.float32((reach * scale + live.slack) * (1 + 2 * live.error_share)) ** 2


class LiveCounts:
    """The pair counts of one set of points, kept up to date as they move.

    The arguments are those of `count_pairs`, and the counts are always those that it would give.
    A move takes time in proportion to the points within about the last edge of it.

    >>> points = np.random.default_rng(0).uniform(0, 50, (1000, 3))
    >>> live = distpairs.LiveCounts(points, edges=[0, 1, 2], box=50)
    >>> overlaps = live.counts[0]
    >>> live.move(7, points[8] + 0.1)
    >>> if live.counts[0] > overlaps:
    ...     live.undo()
    """

    def __init__(
        self,
        points: ArrayLike,
        *,
        edges: ArrayLike,
        labels: ArrayLike | None = None,
        box: ArrayLike | None = None,
    ) -> None:
        given = Labelled.of(points, None, labels)
        self._unit, self._box = given.unit, periodic_box(box, given.unit)
        self._index = LiveIndex(given, edges, self._box)
        self.edges: np.ndarray = self._index.edges.copy()
        self.labels: np.ndarray | None = given.labels  # sorted, along the axes of `by_label`
        self._last: tuple[np.ndarray, np.ndarray] | None = None  # rows, and where they were
        # Found once, since to find it and check its arrays takes as long as a move.
        self._move_points = partial(function("move_points"), addressof(self._index.struct))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle counts afresh, since the index is full of addresses."""
        labels = None if self.labels is None else self.labels[self._index.labels]
        made = partial(type(self), edges=self.edges, labels=labels, box=self._box)
        return made, (self.points,), {"_unit": self._unit, "_last": self._last}

    def __repr__(self) -> str:
        return f"<LiveCounts: {len(self.points):,} points, {len(self.edges) - 1:,} bins>"

    @property
    def counts(self) -> np.ndarray:
        """Int64 [bin], in a new array."""
        return np.add.reduce(self._index.tallies, (0, 1))

    @property
    def by_label(self) -> np.ndarray | None:
        """Int64 [a, b, bin] with a <= b filled, in a new array; None without labels."""
        return None if self.labels is None else self._index.by_label()

    @property
    def points(self) -> np.ndarray:
        """Where they are now, wrapped into the box: a read-only view, which later moves change."""
        view = self._index.points.view()
        view.flags.writeable = False
        return view

    def move(self, rows: ArrayLike, positions: ArrayLike) -> None:
        """As `points[rows] = positions`, for one row or a list. Bad input changes nothing."""
        given, positions = np.asarray(rows), real_array(positions, "positions", self._unit)
        if given.ndim > 1 or (given.dtype.kind not in "iu" and given.size):
            raise InputError(f"rows must be a whole number or a list of them, not {rows!r:.60}")
        if positions.size != 3 * given.size or (given.size and positions.shape[-1] != 3):
            raise InputError(
                f"positions must have shape ({given.size}, 3), one for each row, "
                f"not {positions.shape}"
            )
        if given.dtype == np.uint64:  # or the largest would count from the end
            given = np.minimum(given, 2**62)
        moved = given.astype(np.int64).reshape(-1), positions.copy().reshape(-1, 3)
        if not self._moves(*moved):
            require_finite(moved[1], "positions: a coordinate")
            size = len(self.points)
            row = given[(given < -size) | (given >= size)][0]
            raise InputError(f"there is no row {row} among {size:,} points")
        self._last = moved

    def undo(self) -> None:
        """Take back the last move. Only that one is remembered."""
        if self._last is None:
            raise DistpairsError("there is no move to undo: only the last one is remembered")
        (rows, positions), self._last = self._last, None
        self._moves(rows[::-1].copy(), positions[::-1].copy())  # a row may have moved twice

    def _moves(self, rows: np.ndarray, positions: np.ndarray) -> bool:
        return self._move_points(address(rows), address(positions), len(rows))
