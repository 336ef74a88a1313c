"""A checkpoint: the ledgers of a job's queries, with the order and blocks that their tiles mean.

It is an .npz archive, whose checksums cover every byte of every array. It holds plain arrays
only, and none that depends on how the kernels lay out their memory.
"""

import hashlib
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distpairs.base.errors import DistpairsError, InputError, warn
from distpairs.engine.ledger import Ledger, TileSet
from distpairs.io.paths import remove_partials, replacing
from distpairs.pairs.channels import Sums
from distpairs.pairs.index import blocks_of
from distpairs.pairs.query import Query
from distpairs.pairs.tiles import STRIP, Tiling

FORMAT_VERSION = 1
_STRIP_FIELDS = ("first_tile", "first_row", "a", "first_b", "row_width")
# The names under which the words of channels are stored.
_WORDS = {"count": ["counts"], "weight": ["weighted", "weighted_error"], "offset": ["offsets"]}


@dataclass
class Saved:
    """One query's state."""

    identity: str
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, identity: str, ledger: Ledger, order: np.ndarray) -> "Saved":
        """A finished query needs no order."""
        missing = np.array([(tiles.start, tiles.stop) for tiles in ledger.missing], np.int64)
        arrays = {"missing": missing.reshape(-1, 2), "order": order}
        arrays |= {f"block_{name}": ledger.tiling.blocks[name] for name in ("size", "label")}
        arrays |= {f"strip_{name}": ledger.tiling.strips[name] for name in _STRIP_FIELDS}
        return cls(identity, arrays | _stored_words(ledger.sums))

    @property
    def order(self) -> np.ndarray:
        """Each sorted point's row in its set."""
        return self.arrays["order"]

    @property
    def tiling(self) -> Tiling:
        blocks = blocks_of(self.arrays["block_size"], self.arrays["block_label"])
        strips = np.zeros(len(self.arrays["strip_a"]), STRIP)
        for name in _STRIP_FIELDS:
            strips[name] = self.arrays[f"strip_{name}"]
        return Tiling(blocks, strips)

    def ledger(self, query: Query, sums: Sums) -> Ledger:
        for name, words in _stored_words(sums).items():
            words[:] = self.arrays[name]
        missing = TileSet(range(*tiles) for tiles in self.arrays["missing"].tolist())
        return Ledger(query, self.tiling, sums, missing)


def _stored_words(sums: Sums) -> dict[str, np.ndarray]:
    return {"outside": sums.outside} | {
        name: word if channel == "count" else word.view(float)
        for channel, words in sums.words.items()
        for name, word in zip(_WORDS[channel], words, strict=False)
    }


def write(path: Path, queries: list[Saved]) -> None:
    arrays: dict = {"version": FORMAT_VERSION, "plans": [saved.identity for saved in queries]}
    for index, saved in enumerate(queries):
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


class Checkpoint:
    """Follows a job through its queries: `resume` begins each, and `finish` ends it."""

    def __init__(self, path: Path | str, every_seconds: float) -> None:
        self.path, self.every_seconds = Path(path), every_seconds
        self._stored: list[Saved] | None = None  # read when first needed
        self._finished: list[Saved] = []
        self._previous: Ledger | None = None
        self._identity: str | None = None  # of the current query; hashing waits until it is needed
        self._writer = ThreadPoolExecutor(1, "distpairs-checkpoint")
        self._writing: Future[None] | None = None
        self._last_saved = time.monotonic()

    def resume(self, query: Query) -> Saved | None:
        """Begin the job's next query, and return its stored state if there is any."""
        self._wait()
        if self._previous is not None:
            self._finished.append(self._saved(self._previous, np.empty(0, np.uint32)))
        self._previous = self._identity = None
        if self._stored is None:
            self._stored = read(self.path) if self.path.exists() else []
        if not self._stored:
            return None
        self._identity = identity(query)
        if self._stored[0].identity == self._identity:
            return self._stored.pop(0)
        if not self._finished:
            raise InputError(
                f"{self.path} is the checkpoint of another job: the points, bins or precision "
                "differ. Run that job to finish it, delete the file, or choose another output."
            )
        self._stored = []  # the job has taken another turn since
        return None

    def finish(self, ledger: Ledger) -> None:
        self._previous = ledger.copy()  # the job is free to change the tables that it is given

    def is_due(self) -> bool:
        idle = self._writing is None or self._writing.done()
        return idle and time.monotonic() - self._last_saved >= self.every_seconds

    def save(self, ledger: Ledger, order: np.ndarray) -> None:
        """Write in the background, from a copy of the ledger, so that dealing goes on."""
        self._wait()
        copy = ledger.copy()
        self._writing = self._writer.submit(
            lambda: write(self.path, [*self._finished, self._saved(copy, order)])
        )
        self._last_saved = time.monotonic()

    def save_now(self, ledger: Ledger, order: np.ndarray) -> bool:
        """Returns whether it is on disk."""
        self.save(ledger, order)
        return self._wait()

    def discard(self) -> None:
        self._wait()
        self.path.unlink(missing_ok=True)
        remove_partials(self.path)

    def _wait(self) -> bool:
        writing, self._writing = self._writing, None
        try:
            if writing is not None:
                writing.result()
        except DistpairsError as error:
            warn(f"{error}. Any earlier checkpoint still holds.")
            return False
        return True

    def _saved(self, ledger: Ledger, order: np.ndarray) -> Saved:
        self._identity = self._identity or identity(ledger.query)
        return Saved.of(self._identity, ledger, order)


def identity(query: Query) -> str:
    """A hash of all that decides the counts. Devices, threads and the output play no part."""
    box = None if query.index.box is None else query.index.box.tolist()
    products = [(product.first, product.second, product.table) for product in query.products]
    sets = [(len(s), s.label_count, s.weights is None, s.labels is None) for s in query.index.sets]
    options = (int(query.rows), query.precision, "offset" in query.also, box, len(query.bins))
    digest = hashlib.sha256(" ".join(map(str, [*options, *sum(products + sets, ())])).encode())
    arrays = [array for s in query.index.sets for array in (s.positions, s.weights, s.labels)]
    for array in [query.bins.edges, *(array for array in arrays if array is not None)]:
        for start in range(0, len(array), 1 << 20):
            digest.update(np.ascontiguousarray(array[start : start + (1 << 20)]).data)
    return digest.hexdigest()
