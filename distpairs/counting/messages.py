"""What rank 0 and the ranks tell each other. A run is sent as the plain range."""

from dataclasses import dataclass

from distpairs.pairs.tiles import Layout
from distpairs.ranks.ledger import Report


@dataclass(frozen=True)
class Prepare:
    """Join in allocating a plan's buffer, and compile for the plan while rank 0 sorts."""

    layout: Layout
    report_seconds: float  # the least time between the reports of a rank that has more to do


@dataclass(frozen=True)
class Load:
    """Join in spreading the buffer, and load it."""


@dataclass(frozen=True)
class Drop:
    """The plan is over: abandon any runs of it."""


@dataclass(frozen=True)
class Close:
    error: BaseException | None


@dataclass(frozen=True)
class Loaded:
    rank: int
    guessed_rate: float


@dataclass(frozen=True)
class Counted:
    """The rank's oldest run is done, and it has room for another."""

    rank: int
    seconds: float
    report: Report | None


@dataclass(frozen=True)
class Failed:
    rank: int
    reason: str
    loading: bool  # or else counting


@dataclass(frozen=True)
class Signalled:
    """A signal to stop has reached this rank."""

    rank: int


@dataclass(frozen=True)
class Closed:
    """The rank's last message."""

    rank: int
