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
from distpairs.engine.migration import from_version_1
from distpairs.io.paths import remove_partials, replacing
from distpairs.pairs.channels import Channel, Sums
from distpairs.pairs.kernel import PairKernel
from distpairs.pairs.query import Query
from distpairs.pairs.sorting import Cut
from distpairs.pairs.tiles import STRIP

FORMAT_VERSION = 2
# A query has `outside`, and `sum_NAME` for each channel with its `exponent_NAME`. One that is not
# finished also has `missing`, `order`, and these columns as `block_NAME` and `strip_NAME`.
BLOCK_COLUMNS = ("size", "set", "label", "exponent")
STRIP_COLUMNS = ("first_tile", "first_pair", "first_row", "a", "first_b", "row_width", "order")

Arrays = dict[str, np.ndarray]


@dataclass
class Saved:
    """One query's state."""

    sums: Sums
    missing: TileSet
    cut: Cut
    order: np.ndarray  # each sorted point's row in its set
    strips: np.ndarray


def _sums_arrays(sums: Sums) -> Arrays:
    arrays = {"outside": sums.outside}
    for channel, words in sums:
        arrays[f"sum_{channel.name}"] = words
        if channel.exponent is not None:
            arrays[f"exponent_{channel.name}"] = np.array(channel.exponent)
    return arrays


def _ledger_arrays(ledger: Ledger, order: np.ndarray) -> Arrays:
    missing = np.array([(tiles.start, tiles.stop) for tiles in ledger.missing], np.int64)
    arrays = {"missing": missing.reshape(-1, 2), "order": order} | _sums_arrays(ledger.sums)
    arrays |= {f"block_{name}": ledger.tiling.a["blocks"][name] for name in BLOCK_COLUMNS}
    return arrays | {f"strip_{name}": ledger.tiling.strips[name] for name in STRIP_COLUMNS}


def _restored(arrays: Arrays, kernel: PairKernel, cut: Cut) -> Saved | None:
    """None if a channel is lacking. To recount that alone would take as long as the whole."""
    sums = kernel.empty_sums()
    sums.outside[:] = arrays["outside"]
    for channel, words in sums:
        if (stored := arrays.get(f"sum_{channel.name}")) is None:
            return None
        exponent = arrays.get(f"exponent_{channel.name}")
        was = Channel(channel.name, len(stored), None if exponent is None else int(exponent))
        if was == channel and stored.dtype == words.dtype:
            words[:] = stored
        else:
            channel.store(was.values(stored), words)
    if not len(arrays.get("missing", ())):
        return Saved(sums, TileSet(), cut, np.empty(0), np.empty(0))
    strips = np.zeros(len(arrays["strip_a"]), STRIP)
    for name in STRIP_COLUMNS:
        strips[name] = arrays[f"strip_{name}"]
    cut = cut.with_blocks({name: arrays[f"block_{name}"] for name in BLOCK_COLUMNS})
    return Saved(
        sums,
        TileSet(range(*ends) for ends in arrays["missing"].tolist()),
        cut,
        arrays["order"],
        strips,
    )


def write(path: Path, queries: list[tuple[str, Arrays]]) -> None:
    """Each query goes under its identity."""
    stored: dict = {"version": FORMAT_VERSION, "plans": [name for name, _ in queries]}
    for number, (_, arrays) in enumerate(queries):
        stored[f"{number}/names"] = list(arrays)  # no checksum covers the archive's own list
        stored |= {f"{number}/{name}": array for name, array in arrays.items()}
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **stored)


def read(path: Path) -> tuple[int, list[tuple[str, Arrays]]]:
    """The format's version, and the queries."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            # NumPy stops short of a checksum if the damage makes an array seem smaller.
            if damaged := stored.zip.testzip():
                raise ValueError(f"the checksum of {damaged} is wrong")
            if stored["version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a later distpairs: upgrade to resume it")
            return int(stored["version"]), [
                (name, {key: stored[f"{k}/{key}"] for key in stored[f"{k}/names"].tolist()})
                for k, name in enumerate(stored["plans"].tolist())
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
        self._version = FORMAT_VERSION
        self._stored: list[tuple[str, Arrays]] | None = None  # read when first needed
        self._finished: list[tuple[str, Arrays]] = []
        self._previous: Sums | None = None
        self._identity: str | None = None  # of the current query; hashing waits until it is needed
        self._writer = ThreadPoolExecutor(1, "distpairs-checkpoint")
        self._writing: Future[None] | None = None
        self._last_saved = time.monotonic()

    def resume(self, query: Query, kernel: PairKernel, cut: Cut) -> Saved | None:
        """Begin the job's next query, and return its stored state if there is any."""
        self._wait()
        if self._previous is not None:
            self._finished.append((self._identified(), _sums_arrays(self._previous)))
        self._query, self._previous, self._identity = query, None, None
        if not (stored := self._read()):
            return None
        if stored[0][0] == self._identified():
            arrays = stored.pop(0)[1]
            return _restored(
                from_version_1(arrays, cut) if self._version == 1 else arrays, kernel, cut
            )
        if not self._finished:
            raise InputError(
                f"{self.path} is the checkpoint of another job: the points, bins or precision "
                "differ. Run that job to finish it, delete the file, or choose another output."
            )
        self._stored = []  # the job has taken another turn since
        return None

    def goes_on_with(self, query: Query) -> bool:
        stored = self._read()
        return bool(stored) and stored[0][0] == identity(query)

    def finish(self, sums: Sums) -> None:
        self._previous = sums.copy()  # the job is free to change the tables that it is given

    def is_due(self) -> bool:
        idle = self._writing is None or self._writing.done()
        return idle and time.monotonic() - self._last_saved >= self.every_seconds

    def save(self, ledger: Ledger, order: np.ndarray) -> None:
        """Write in the background, from a copy of the ledger, so that dealing goes on."""
        self._wait()
        copy = ledger.copy()
        self._writing = self._writer.submit(
            lambda: write(
                self.path, [*self._finished, (self._identified(), _ledger_arrays(copy, order))]
            )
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

    def _read(self) -> list[tuple[str, Arrays]]:
        if self._stored is None:
            self._version, self._stored = read(self.path) if self.path.exists() else (0, [])
        return self._stored

    def _wait(self) -> bool:
        writing, self._writing = self._writing, None
        try:
            if writing is not None:
                writing.result()
        except DistpairsError as error:
            warn(f"{error}. Any earlier checkpoint still holds.")
            return False
        return True

    def _identified(self) -> str:
        self._identity = self._identity or identity(self._query)
        return self._identity


def identity(query: Query) -> str:
    """A hash of all that decides the counts. Devices, threads and the output play no part."""
    box = None if query.index.box is None else query.index.box.tolist()
    products = [(product.first, product.second, product.table) for product in query.products]
    sets = [(len(s), s.label_count, s.weights is None, s.labels is None) for s in query.index.sets]
    options = (int(query.rows), query.precision, "offset" in query.also, box, len(query.bins))
    digest = hashlib.sha256(" ".join(map(str, [*options, *sum(products + sets, ())])).encode())
    arrays = [array for s in query.index.sets for array in (s.positions, s.weights, s.labels)]
    if axis := query.second_axis:
        digest.update(f"{axis.measure} {axis.line_of_sight}".encode())
        arrays.append(axis.edges)
    if factors := query.pair_weights:
        arrays += [factors.by_shared_bits, factors.by_angle, np.array([factors.cut_cosine])]
        arrays += [points.bits for points in query.index.sets]
    for array in [query.bins.edges, *(array for array in arrays if array is not None)]:
        for start in range(0, len(array), 1 << 20):
            digest.update(np.ascontiguousarray(array[start : start + (1 << 20)]).data)
    return digest.hexdigest()
