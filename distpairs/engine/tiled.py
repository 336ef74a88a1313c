"""One query as work: its units are the tiles of shards that every rank holds."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from distpairs.engine.units import Costs
from distpairs.engine.work import Counter, Opener, Site, Work
from distpairs.pairs.query import Query
from distpairs.pairs.sorting import Cut, Sorter
from distpairs.pairs.tiles import STRIP, Tiling

# A checkpoint has `order`, and these columns as `block_NAME` and `strip_NAME`.
BLOCK_COLUMNS = ("size", "set", "label", "exponent")
STRIP_COLUMNS = ("first_tile", "first_pair", "first_row", "a", "first_b", "row_width", "order")


@dataclass
class Tiled(Work):
    query: Query
    tiling: Tiling
    sorter: Sorter
    keys: tuple[int, int] = (0, 0)  # of the tiling's shards, on every worker
    order: np.ndarray | None = None  # each sorted point's row in its set

    def __post_init__(self) -> None:
        self.pair_count = self.query.pair_count

    def opener(self) -> Opener:
        return partial(_loaded, self.keys, self.tiling.strips)

    def costs(self) -> Costs:
        return Costs(self.tiling.strips["first_tile"], self.tiling.strip_costs(self.sorter))

    def pairs_in(self, units: range) -> int:
        return self.tiling.pairs_in(units)

    def binned_pairs(self, counts: np.ndarray) -> int:
        return self.query.binned_pairs(counts)

    def layout(self) -> dict[str, np.ndarray]:
        assert self.order is not None
        blocks, strips = self.tiling.a["blocks"], self.tiling.strips
        return (
            {"order": self.order}
            | {f"block_{name}": blocks[name] for name in BLOCK_COLUMNS}
            | {f"strip_{name}": strips[name] for name in STRIP_COLUMNS}
        )


def from_layout(layout: dict[str, np.ndarray], cut: Cut) -> tuple[Cut, np.ndarray, np.ndarray]:
    """The blocks, the order and the strips that a checkpoint's tiles mean."""
    strips = np.zeros(len(layout["strip_a"]), STRIP)
    for name in STRIP_COLUMNS:
        strips[name] = layout[f"strip_{name}"]
    blocks = {name: layout[f"block_{name}"] for name in BLOCK_COLUMNS}
    return cut.with_blocks(blocks), layout["order"], strips


def _loaded(keys: tuple[int, int], strips: np.ndarray, site: Site) -> Counter:
    site.driver.load(Tiling(site.kernel, site.shards[keys[0]], site.shards[keys[1]], strips))
    return Counter(site.driver)
