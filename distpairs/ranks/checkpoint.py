"""A checkpoint: the ledgers of a job's plans, with the order and blocks that their tiles mean."""

import hashlib
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from distpairs.errors import DistpairsError, InputError, warn
from distpairs.files.paths import remove_partials
from distpairs.pairs.plan import Plan
from distpairs.ranks.checkpoint_file import Saved, read, write
from distpairs.ranks.ledger import Ledger


class Checkpoint:
    """Follows a job through its plans: `resume` begins each, and `finish` ends it."""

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
            self._finished.append(self._saved(self._previous, np.empty(0, np.uint32)))
        self._previous = self._identity = None
        if self._stored is None:
            self._stored = read(self.path) if self.path.exists() else []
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
        self._identity = self._identity or identity(ledger.plan)
        return Saved.of(self._identity, ledger, order)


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
