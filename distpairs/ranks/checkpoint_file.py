"""The format of a checkpoint: an .npz archive, whose checksums cover every byte of every array.

It holds plain arrays only, and none that depends on how the kernels lay out their memory.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distpairs.errors import InputError
from distpairs.files.paths import replacing
from distpairs.pairs.histogram import Sums
from distpairs.pairs.numbering import BLOCK, LEAF, STRIP, Numbering
from distpairs.pairs.plan import Plan
from distpairs.ranks.ledger import Ledger
from distpairs.ranks.runs import TileSet

FORMAT_VERSION = 1
_STRIP_FIELDS = ("first_tile", "first_row", "a", "first_b", "row_width")


@dataclass
class Saved:
    """One plan's state."""

    identity: str
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, identity: str, ledger: Ledger, order: np.ndarray) -> "Saved":
        """A finished plan needs no order."""
        missing = np.array([(run.start, run.stop) for run in ledger.missing], np.int64)
        arrays = {"missing": missing.reshape(-1, 2), "order": order}
        arrays |= {f"block_{name}": ledger.numbering.blocks[name] for name in ("size", "label")}
        arrays |= {f"strip_{name}": ledger.numbering.strips[name] for name in _STRIP_FIELDS}
        arrays |= {name: array for name, array in vars(ledger.sums).items() if array.size}
        return cls(identity, arrays)

    @property
    def order(self) -> np.ndarray:
        """Each sorted point's row in its set."""
        return self.arrays["order"]

    @property
    def numbering(self) -> Numbering:
        sizes = self.arrays["block_size"].astype(np.int64)
        leaves = -(-sizes // LEAF)
        blocks = np.zeros(len(sizes), BLOCK)
        blocks["size"], blocks["label"] = sizes, self.arrays["block_label"]
        blocks["start"], blocks["first_leaf"] = sizes.cumsum() - sizes, leaves.cumsum() - leaves
        strips = np.zeros(len(self.arrays["strip_a"]), STRIP)
        for name in _STRIP_FIELDS:
            strips[name] = self.arrays[f"strip_{name}"]
        return Numbering(blocks, strips)

    def ledger(self, plan: Plan, empty: Sums) -> Ledger:
        sums = Sums(**{name: self.arrays.get(name, zeros) for name, zeros in vars(empty).items()})
        missing = TileSet(range(*run) for run in self.arrays["missing"].tolist())
        return Ledger(plan, self.numbering, sums, missing)


def write(path: Path, plans: list[Saved]) -> None:
    arrays: dict = {"version": FORMAT_VERSION, "plans": [saved.identity for saved in plans]}
    for index, saved in enumerate(plans):
        arrays[f"{index}/names"] = list(saved.arrays)  # no checksum covers the archive's own list
        arrays |= {f"{index}/{name}": array for name, array in saved.arrays.items()}
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def read(path: Path) -> list[Saved]:
    try:
        with path.open("rb") as file, np.load(file) as stored:
            # NumPy stops short of a checksum if the damage makes an array seem smaller.
            if damaged := stored.zip.testzip():
                raise ValueError(f"the checksum of {damaged} is wrong")
            if stored["version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a later distpairs: upgrade to resume it")
            return [
                Saved(
                    identity, {key: stored[f"{k}/{key}"] for key in stored[f"{k}/names"].tolist()}
                )
                for k, identity in enumerate(stored["plans"].tolist())
            ]
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile and NumPy name damage in many ways
        raise InputError(
            f"the checkpoint {path} is damaged or unreadable ({type(error).__name__}). "
            "Delete it to start afresh."
        ) from None
