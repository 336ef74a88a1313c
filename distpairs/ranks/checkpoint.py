"""A checkpoint: the ledgers of a job's plans, with the order and blocks that their tiles mean."""

import hashlib
import os
import time
import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from distpairs.errors import DistpairsWarning, InputError
from distpairs.pairs.histogram import Sums
from distpairs.pairs.numbering import Numbering
from distpairs.pairs.plan import Plan
from distpairs.ranks.ledger import Ledger
from distpairs.ranks.runs import TileSet

FORMAT_VERSION = 1


@dataclass
class Saved:
    """One plan's state. A finished plan needs no order."""

    identity: str
    sums: Sums
    missing: np.ndarray  # [run, (start, stop)]
    numbering: Numbering
    order: np.ndarray

    def ledger(self, plan: Plan) -> Ledger:
        missing = TileSet(range(*run) for run in self.missing.tolist())
        return Ledger(plan, self.numbering, deepcopy(self.sums), missing)


class Checkpoint:
    """Follows a job through its plans: `resume` begins each, and `save` records it."""

    def __init__(self, path: Path | str, every_seconds: float) -> None:
        self.path, self.every_seconds = Path(path), every_seconds
        self._stored: list[Saved] | None = None  # read when first needed
        self._finished: list[Saved] = []
        self._previous: Ledger | None = None
        self._identity: str | None = None  # of the current plan; hashing waits until it is needed
        self._writer = ThreadPoolExecutor(1, "distpairs-checkpoint")
        self._writing: Future[None] | None = None
        self._last_saved = time.monotonic()

    def resume(self, plan: Plan) -> Saved | None:
        """Begin the job's next plan, and return its stored state if there is any."""
        self._wait()
        if self._previous is not None:
            self._finished.append(self._snapshot(self._previous, np.empty(0, np.uint32)))
        self._previous = self._identity = None
        if self._stored is None:
            self._stored = _read(self.path) if self.path.exists() else []
        if not self._stored:
            return None
        self._identity = identity(plan)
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
        self._previous = ledger

    def is_due(self) -> bool:
        idle = self._writing is None or self._writing.done()
        return idle and time.monotonic() - self._last_saved >= self.every_seconds

    def save(self, ledger: Ledger, order: np.ndarray) -> None:
        """Write in the background, from a copy of the ledger, so that dealing goes on."""
        self._wait()
        copy = Ledger(ledger.plan, ledger.numbering, deepcopy(ledger.sums), TileSet(ledger.missing))
        self._writing = self._writer.submit(
            lambda: _write(self.path, [*self._finished, self._snapshot(copy, order)])
        )
        self._last_saved = time.monotonic()

    def save_now(self, ledger: Ledger, order: np.ndarray) -> bool:
        """Returns whether it is on disk."""
        self.save(ledger, order)
        return self._wait()

    def discard(self) -> None:
        self._wait()
        self.path.unlink(missing_ok=True)
        _temporary(self.path).unlink(missing_ok=True)

    def _wait(self) -> bool:
        writing, self._writing = self._writing, None
        try:
            if writing is not None:
                writing.result()
        except OSError as error:
            message = f"cannot write {self.path}: {error.strerror}. An earlier one still holds."
            warnings.warn(message, DistpairsWarning, stacklevel=2)
            return False
        return True

    def _snapshot(self, ledger: Ledger, order: np.ndarray) -> Saved:
        self._identity = self._identity or identity(ledger.plan)
        missing = np.array([(run.start, run.stop) for run in ledger.missing], np.int64)
        return Saved(self._identity, ledger.sums, missing.reshape(-1, 2), ledger.numbering, order)


def identity(plan: Plan) -> str:
    """A hash of all that decides the counts. Devices, threads and the output play no part."""
    box = None if plan.box is None else plan.box.tolist()
    products = [(product.first, product.second, product.table) for product in plan.products]
    sets = [(len(s), s.label_count, s.weights is None, s.labels is None) for s in plan.sets]
    options = (int(plan.rows), plan.precision, bool(plan.offsets), box, len(plan.bins))
    digest = hashlib.sha256(" ".join(map(str, [*options, *sum(products + sets, ())])).encode())
    arrays = [array for s in plan.sets for array in (s.positions, s.weights, s.labels)]
    for array in [plan.bins.edges, *(array for array in arrays if array is not None)]:
        for start in range(0, len(array), 1 << 20):
            digest.update(np.ascontiguousarray(array[start : start + (1 << 20)]).data)
    return digest.hexdigest()


def _temporary(path: Path) -> Path:
    return path.with_name(path.name + ".partial")


def _write(path: Path, plans: list[Saved]) -> None:
    """An .npz file: a zip archive's CRCs cover every byte of every array."""
    arrays = {"version": np.array(FORMAT_VERSION), "plans": np.array([p.identity for p in plans])}
    for index, saved in enumerate(plans):
        parts = {"missing": saved.missing, "order": saved.order, **vars(saved.sums)}
        parts |= {"blocks": saved.numbering.blocks, "strips": saved.numbering.strips}
        arrays |= {f"{index}/{name}": array for name, array in parts.items()}
    try:
        with _temporary(path).open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
            file.flush()
            os.fsync(file.fileno())
        _temporary(path).replace(path)
    finally:
        _temporary(path).unlink(missing_ok=True)


def _read(path: Path) -> list[Saved]:
    try:
        with path.open("rb") as file, np.load(file) as stored:
            if stored["version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a later distpairs: upgrade to resume it")
            return [
                Saved(
                    str(name),
                    Sums(*(stored[f"{index}/{part.name}"] for part in fields(Sums))),
                    stored[f"{index}/missing"],
                    Numbering(stored[f"{index}/blocks"], stored[f"{index}/strips"]),
                    stored[f"{index}/order"],
                )
                for index, name in enumerate(stored["plans"])
            ]
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile and NumPy name damage in many ways
        raise InputError(
            f"the checkpoint {path} is damaged or unreadable ({error}). Delete it to start afresh."
        ) from None
