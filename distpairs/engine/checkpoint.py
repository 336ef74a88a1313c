"""A checkpoint: the ledgers of a job's counts, with what the numbers of their units mean.

It is an .npz archive, whose checksums cover every byte of every array. It holds plain arrays
only, and none that depends on how the kernels lay out their memory.
"""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np

from distpairs.base.errors import DistpairsError, InputError, warn
from distpairs.base.threads import Threads
from distpairs.engine.ledger import Ledger, Saved, Version1
from distpairs.engine.migration import identity_in_version_1, share_done
from distpairs.engine.units import UnitSet
from distpairs.io.paths import remove_partials, replacing
from distpairs.mpi.team import Team
from distpairs.pairs.channels import Channel, Sums
from distpairs.pairs.points import PointSet
from distpairs.pairs.query import Query

FORMAT_VERSION = 2
# A count has `outside`, `sum_NAME` for each channel with its `exponent_NAME`, and any `tallies`.
# One that is not finished also has `missing`, the share that is `done`, and its work's layout.

Arrays = dict[str, np.ndarray]


def _sums_arrays(sums: Sums) -> Arrays:
    arrays = {"outside": sums.outside}
    for channel, words in sums:
        arrays[f"sum_{channel.name}"] = words
        if channel.exponent is not None:
            arrays[f"exponent_{channel.name}"] = np.array(channel.exponent)
    return arrays | ({"tallies": sums.tallies.astype(str)} if sums.tallies.size else {})


def _ledger_arrays(ledger: Ledger, done: float) -> Arrays:
    missing = np.array([(units.start, units.stop) for units in ledger.missing], np.int64)
    arrays = {"missing": missing.reshape(-1, 2), "done": np.array(done)}
    return arrays | _sums_arrays(ledger.sums) | ledger.work.layout()


def _restored(arrays: Arrays, sums: Sums) -> Saved | None:
    """None if a channel is lacking. To recount that alone would take as long as the whole."""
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
    if sums.tallies.size:
        sums.tallies.flat[:] = list(map(Fraction, arrays["tallies"].flat))
    missing = arrays["missing"].tolist() if "missing" in arrays else []
    return Saved(sums, UnitSet(range(*ends) for ends in missing), arrays)


def write(path: Path, queries: list[tuple[str, Arrays]], first_version: int) -> None:
    """Each query goes under its identity."""
    stored: dict = {"version": FORMAT_VERSION, "plans": [name for name, _ in queries]}
    stored["first_version"] = first_version
    for number, (_, arrays) in enumerate(queries):
        stored[f"{number}/names"] = list(arrays)  # no checksum covers the archive's own list
        stored |= {f"{number}/{name}": array for name, array in arrays.items()}
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **stored)


def read(path: Path) -> tuple[int, int, list[tuple[str, Arrays]]]:
    """The format's version, that of the job's first checkpoint, and the queries."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            # NumPy stops short of a checksum if the damage makes an array seem smaller.
            if damaged := stored.zip.testzip():
                raise ValueError(f"the checksum of {damaged} is wrong")
            if stored["version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a later distpairs: upgrade to resume it")
            version = int(stored["version"])
            return (
                version,
                1 if version == 1 else int(stored["first_version"]),
                [
                    (name, {key: stored[f"{k}/{key}"] for key in stored[f"{k}/names"].tolist()})
                    for k, name in enumerate(stored["plans"].tolist())
                ],
            )
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile and NumPy name damage in many ways
        raise InputError(
            f"the checkpoint {path} is damaged or unreadable ({type(error).__name__}). "
            "Delete it to start afresh."
        ) from None


class Checkpoint:
    """Follows a job through its counts: `resume` begins each, and `finish` ends it."""

    def __init__(
        self, path: Path | str, every_seconds: float, say: Callable[[str], None] = lambda text: None
    ) -> None:
        self.path, self.every_seconds, self._say = Path(path), every_seconds, say
        self._version = self._first_version = FORMAT_VERSION
        self._stored: list[tuple[str, Arrays]] | None = None  # read when first needed
        # Hashing an identity waits until it is needed, or until the next count begins.
        self._finished: list[tuple[str, Arrays]] = []
        self._identity: Callable[[], str] = str
        self._latest: Sums | None = None  # of the current count, once it is finished
        self._writer = Threads(1, "checkpoint")
        self._writing: Future[None] | None = None
        self._last_saved = time.monotonic()

    def resume(
        self,
        identify: Callable[[], str],
        empty: Sums,
        version_1: Version1 | None = None,
    ) -> Saved | None:
        """Begin the job's next count, and return its stored state if there is any."""
        self._wait()
        self._finished, self._identity, self._latest = self._all_finished(), cache(identify), None
        if not (stored := self._read()):
            return None
        (name, arrays), old = stored[0], version_1 if self._version == 1 else None
        if name == (old.identify if old else self._identity)():
            saved = _restored(old.migrate(arrays) if old else arrays, empty)
            if saved and not self._finished:
                self.say_resumed(self._how_far(stored))
            del stored[0]
            return saved
        if not self._finished:
            raise self.of_another_job("the points, bins or precision differ")
        self._stored = []  # the job has taken another turn since
        return None

    def goes_on_with(self, query: Query) -> bool:
        stored = self._read()
        identify = identity_in_version_1 if self._version == 1 else identity
        return bool(stored) and not query.index.scattered and stored[0][0] == identify(query)

    @property
    def began_in_version_1(self) -> bool:
        """Its job must then make its points as that version did."""
        self._read()
        return self._first_version == 1

    def unfinished_layout(self) -> Arrays:
        """Of the count that `resume` will come to next."""
        stored = self._read()
        return stored[0][1] if stored and len(stored[0][1].get("missing", ())) else {}

    def finish(self, sums: Sums) -> None:
        self._wait()
        self._latest = sums.copy()  # the job is free to change the tables that it is given

    def is_due(self) -> bool:
        idle = self._writing is None or self._writing.done()
        return idle and time.monotonic() - self._last_saved >= self.every_seconds

    def save(self, ledger: Ledger | None = None, done: float = 0.0) -> None:
        """Write in the background, from a copy of the ledger, so that dealing goes on."""
        self._wait()
        copy = ledger and ledger.copy()

        def save() -> None:
            current = [(self._identity(), _ledger_arrays(copy, done))] if copy else []
            write(self.path, self._all_finished() + current, self._first_version)

        self._writing, self._last_saved = self._writer.submit(save), time.monotonic()

    def save_now(self, ledger: Ledger | None, done: float) -> str | None:
        """Says what is on the disk, if it is all that there is to save, and that is something."""
        if self._stored or not (ledger or self._finished or self._latest):
            return "the earlier progress" if self.path.exists() else None
        self.save(ledger, done)
        finished = len(self._finished) + bool(self._latest)
        return _in_words(finished, done if ledger else None) if self._wait() else None

    def resume_state(self, identity: str) -> Arrays | None:
        """For a job whose progress is no ledger, but arrays of its own."""
        if not (stored := self._read()):
            return None
        if stored[0][0] != identity:
            raise self.of_another_job("the inputs or options differ")
        return stored[0][1]

    def save_state(self, identity: str, arrays: Arrays) -> bool:
        """Returns whether they are on the disk."""
        self._writing = self._writer.submit(write, self.path, [(identity, arrays)], FORMAT_VERSION)
        is_saved, self._last_saved = self._wait(), time.monotonic()
        return is_saved

    def say_resumed(self, how_far: str) -> None:
        self._say(f"resuming from {self.path}, with {how_far} done")

    def of_another_job(self, difference: str) -> InputError:
        return InputError(
            f"{self.path} is the checkpoint of another job: {difference}. Run that job to finish "
            "it, delete the file, or choose another output."
        )

    def discard(self) -> None:
        self._wait()
        self.path.unlink(missing_ok=True)
        remove_partials(self.path)

    def _read(self) -> list[tuple[str, Arrays]]:
        if self._stored is None and not self.path.exists():
            self._stored = []
        if self._stored is None:
            self._version, self._first_version, self._stored = read(self.path)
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

    def _all_finished(self) -> list[tuple[str, Arrays]]:
        latest = [(self._identity(), _sums_arrays(self._latest))] if self._latest else []
        return self._finished + latest

    def _how_far(self, counts: list[tuple[str, Arrays]]) -> str:
        last = counts[-1][1]
        if not len(last.get("missing", ())):
            return _in_words(len(counts), None)
        done = share_done(last) if self._version == 1 else float(last["done"])
        return _in_words(len(counts) - 1, done)


def _in_words(finished: int, done: float | None) -> str:
    whole = f"{finished:,} whole count{'s' * (finished > 1)}"
    if done is None:
        return whole
    return f"{whole} and {done:.0%} of the next" if finished else f"{done:.0%}"


def digest_of(points: PointSet, team: Team) -> str:
    columns = points.columns.items()
    named = (("+".join(c.dtype.names or [name]), c) for name, c in columns)
    return " ".join(f"{name} {team.digest(c, dtype=c.dtype)}" for name, c in named)


def identity(query: Query, digests: Sequence[str] = ()) -> str:
    """A hash of all that decides the counts. Devices, threads, ranks and the output play no part.

    Sets that ranks share out need their `digests`.
    """
    with Team(1) as team:
        digests = digests or [digest_of(points, team) for points in query.index.sets]
    axis, factors = query.second_axis, query.pair_weights
    arrays = [query.index.box, query.bins.edges, axis.edges if axis else None]
    arrays += [factors.by_shared_bits, factors.by_angle] if factors else []
    description = [
        [
            None if array is None else hashlib.sha256(array.tobytes()).hexdigest()
            for array in arrays
        ],
        [(p.first, p.second, p.table, p.both_orders) for p in query.products],
        [(points.size, int(points.label_count)) for points in query.index.sets],
        [int(query.rows), query.precision, query.terms, digests],
        [axis and (axis.measure, axis.line_of_sight), factors and factors.cut_cosine],
    ]
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()
