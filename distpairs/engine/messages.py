"""What the coordinator and its workers send each other. Units go as a plain range."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from distpairs.engine.ledger import Partial
from distpairs.engine.record import Usage
from distpairs.engine.work import Opener
from distpairs.pairs.index import Index, Sizes
from distpairs.pairs.kernel import PairKernel


@dataclass(frozen=True)
class Prepare:
    """A query begins: compile for it while rank 0 sorts."""

    kernel: PairKernel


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
class Copy:
    """A shard, for this rank alone: with a rank lost, nothing collective would end."""

    key: int
    sizes: Sizes
    buffer: np.ndarray


@dataclass(frozen=True)
class Together:
    """Join in a step, with this rank's share in place of each set that has a place among them."""

    step: Callable[..., Any]
    index: Index
    places: list[int | None]
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Load:
    """Make ready to count."""

    opener: Opener


@dataclass(frozen=True)
class Broadcast:
    """Join in taking an order that is too large to send to each rank. These are its parts."""

    sizes: list[int]


class Branch(NamedTuple):
    """A rank, and those whose sums pass through it."""

    rank: int
    children: tuple["Branch", ...] = ()


@dataclass(frozen=True)
class Collect:
    """Add your branch's sums to your own. Then hand them to the parent, once one is named."""

    serial: int
    number: int  # of the query's collection
    branch: Branch
    at_once: int  # of the children, that may be handing in theirs
    parent: int | None = None


@dataclass(frozen=True)
class Recall:
    """Hand your sums to rank 0 at once. The ranges that are not in them go to others."""

    serial: int
    alone: bool  # rank 0 has asked your children itself, so wait for them no longer


@dataclass(frozen=True)
class Drop:
    """The query is over: abandon its ranges, and every shard but these."""

    kept: frozenset[int]


@dataclass(frozen=True)
class RollCall:
    last: bool  # the answer is then the worker's last message before its release
    lost: frozenset[int]


@dataclass(frozen=True)
class Release:
    """Rank 0's work on the pool has ended."""

    error: BaseException | None
    lost: frozenset[int]  # the ranks that no longer answer
    value: Any = None  # if there are any, since it cannot be broadcast


@dataclass(frozen=True)
class Answer:
    """From a worker. It can arrive after its query is over."""

    rank: int
    serial: int  # of the query; the pool's first is 1


@dataclass(frozen=True)
class Loaded(Answer):
    guessed_rate: float
    usage: Usage


@dataclass(frozen=True)
class Counted(Answer):
    """The worker's oldest range is done, and it has room for another."""

    seconds: float
    taking: float = 0.0  # further seconds, in which the sums were taken from the device
    waited: float | None = None  # how long the device stood idle since its last range
    fetched_bytes: int = 0  # for this range
    usage: Usage | None = None  # of a range that was recalled, and so is in no partial


@dataclass(frozen=True)
class Handed(Answer):
    """To the rank that asked for it."""

    partial: Partial
    recalled: bool


@dataclass(frozen=True)
class Failed(Answer):
    reason: str
    refused: bool  # the input is wrong, or beyond the device, which is not broken


@dataclass(frozen=True)
class Signalled:
    """A signal to stop has reached this rank."""

    rank: int


@dataclass(frozen=True)
class Present:
    rank: int
    last: bool


Placing = Allocate | Spread | Copy | Together | Broadcast
Order = Prepare | Placing | Load | range | Collect | Recall | Drop
