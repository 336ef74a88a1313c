"""What a query asks of a device: the one description from which its kernel is chosen and set."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from distpairs.pairs.bins import Bins
from distpairs.pairs.channels import Channel, Sums
from distpairs.pairs.index import SHARED
from distpairs.pairs.query import Query

SETTINGS, COARSE_BINS = np.dtype(SHARED.struct("Settings")), SHARED.constant("COARSE_BINS")
# Past this many equal bins, few leaves lie within one, and visiting every pair is faster.
COARSE_EQUAL_BINS = 48


@dataclass(frozen=True)
class PairKernel:
    family: Literal["fine", "coarse"]
    settings: np.ndarray  # one SETTINGS
    squared_edges: np.ndarray
    channels: tuple[Channel, ...]
    shape: tuple[int, ...]  # of a channel: [row, bin]

    @classmethod
    def of(cls, query: Query) -> "PairKernel":
        settings, box, bins = np.zeros((), SETTINGS), query.index.box, query.bins
        for name, value in {
            **_describe_bins(bins, "offset" in query.also),
            "box": 0 if box is None else box,
            "rows": query.rows,
            "single": query.precision == "single",
            "u16": query.precision == "u16",
            "weighted": query.index.weighted,
            "offsets": "offset" in query.also,
            "periodic": box is not None,
        }.items():
            settings[name] = value
        few = len(bins) <= (COARSE_EQUAL_BINS if settings["per_width"] else COARSE_BINS)
        family: Literal["fine", "coarse"] = "coarse" if few and not query.also else "fine"
        shape = query.row_count, len(bins)
        return cls(family, settings, bins.squared_edges, query.channels, shape)

    @property
    def bins(self) -> int:
        return self.shape[1]

    def has(self, setting: str) -> bool:
        return bool(self.settings[setting])

    def empty_sums(self) -> Sums:
        return Sums(self.channels, self.shape)

    @property
    def sums_nbytes(self) -> int:
        return 8 * Sums.size(self.channels, self.shape)

    @property
    def sums_arrays(self) -> list[slice]:
        """Where the arrays of the kernels' `Sums` lie in the buffer of ours."""
        cells, spans, start = math.prod(self.shape), {}, 1
        for channel in self.channels:
            for word in range(channel.words):
                spans[channel.name, word], start = slice(start, start + cells), start + cells
        wanted = ("count", 0), ("weight", 0), ("weight", 1), ("offset", 0)
        return [*(spans.get(key, slice(0)) for key in wanted), slice(0, 1)]


def _describe_bins(bins: Bins, offsets: bool) -> dict[str, float]:
    """What the kernels may assume. At extreme scales, where squares under- or overflow, nothing."""
    first, last = bins.edges[[0, -1]]
    description = {"bins": len(bins), "first_edge": first}
    # Not the last edge, which may stand for infinity, and so leave the points no digits in float32.
    middle = bins.edges[(len(bins) + (first == 0)) // 2]
    if 1e-100 < middle < 1e100:
        description["scale"] = 2.0 ** -math.frexp(middle)[1]
    if 1e-100 < last < 1e100:
        # With the rounding of a float64 distance, and of the unevenness itself.
        unevenness = bins.unevenness + 2.0**-48 * last / bins.width
        if unevenness < (2.0**-23 if offsets else 0.01):  # offsets are taken from the ideal grid
            description |= {"per_width": 1 / bins.width, "unevenness": unevenness}
    return description
