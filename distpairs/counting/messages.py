"""What rank 0 and the ranks tell each other. A run is sent as the plain range."""

from dataclasses import dataclass

from distpairs.pairs.tiles import Layout
from distpairs.ranks.ledger import Report


@dataclass(frozen=True)
class Prepare:
    """Join in allocating a plan's buffer, and compile for the plan while rank 0 sorts."""

    layout: Layout
    ranks: int
    checkpoint_seconds: float  # a rank reports at least this often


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
class Answer:
    """From a rank's worker. It can arrive after its plan is over."""

    rank: int
    plan: int  # the pool's first is 1


@dataclass(frozen=True)
class Delayed(Answer):
    """The device is still on a run of an earlier plan: start without it."""


@dataclass(frozen=True)
class Loaded(Answer):
    guessed_rate: float


@dataclass(frozen=True)
class Counted(Answer):
    """The rank's oldest run is done, and it has room for another."""

    seconds: float
    report: Report | None
    waited: float | None = None  # how long the device stood idle since its last run of the plan


@dataclass(frozen=True)
class Failed(Answer):
    reason: str
    refused: bool  # the plan is beyond the device, which is not broken


@dataclass(frozen=True)
class Signalled:
    """A signal to stop has reached this rank."""

    rank: int


@dataclass(frozen=True)
class Closed:
    """The rank's last message."""

    rank: int
