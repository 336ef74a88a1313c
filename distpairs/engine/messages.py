"""What the coordinator and its workers send each other. A tile range goes as the plain range."""

from dataclasses import dataclass

import numpy as np

from distpairs.engine.ledger import Partial
from distpairs.pairs.index import Sizes
from distpairs.pairs.kernel import PairKernel


@dataclass(frozen=True)
class Prepare:
    """A query begins: compile for it while rank 0 sorts."""

    kernel: PairKernel
    checkpoint_seconds: float  # a worker sends a partial at least this often


@dataclass(frozen=True)
class Allocate:
    """Join in making room for a shard."""

    key: int
    sizes: Sizes


@dataclass(frozen=True)
class Spread:
    """Join in copying a shard from rank 0."""

    key: int


@dataclass(frozen=True)
class Load:
    """The keys of the two shards, and the strips of their tiles."""

    keys: tuple[int, int]
    strips: np.ndarray


@dataclass(frozen=True)
class Drop:
    """The query is over: abandon its ranges, and every shard but these."""

    kept: frozenset[int]


@dataclass(frozen=True)
class Release:
    """Rank 0's work on the pool has ended."""

    error: BaseException | None


@dataclass(frozen=True)
class Answer:
    """From a worker. It can arrive after its query is over."""

    rank: int
    serial: int  # of the query; the pool's first is 1


@dataclass(frozen=True)
class Loaded(Answer):
    guessed_rate: float


@dataclass(frozen=True)
class Counted(Answer):
    """The worker's oldest range is done, and it has room for another."""

    seconds: float
    partial: Partial | None
    waited: float | None = None  # how long the device stood idle since its last range


@dataclass(frozen=True)
class Failed(Answer):
    reason: str
    refused: bool  # the query is beyond the device, which is not broken


@dataclass(frozen=True)
class Signalled:
    """A signal to stop has reached this rank."""

    rank: int


@dataclass(frozen=True)
class Released:
    """The worker's last message."""

    rank: int


Order = Prepare | Allocate | Spread | Load | Drop | range
