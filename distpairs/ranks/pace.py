"""How long runs should last, and what the dealer knows of each rank's speed."""

from dataclasses import dataclass, field

FIRST_SECONDS = 0.02  # a run for a rank whose rate is still a guess
GROWTH = 8  # a run is at most this many times what its rank has counted so far
MEMORY_SECONDS = 1.0  # over which a rate is averaged
GRACE_SECONDS, FIRST_GRACE_SECONDS = 0.1, 1.0  # before a rank can count as late

SECONDS_A_REQUEST = 0.00025  # of rank 0's time; with many ranks, runs grow so that it keeps up
REPORT_BYTES_A_SECOND = 50e6  # what rank 0 is asked to add up
REPORTS_A_SECOND = 8  # from all ranks together, while that is one in UNHURRIED_SECONDS from each
UNHURRIED_SECONDS, LONGEST_UNREPORTED_SECONDS = 2.0, 10.0

# Each look at the mail takes 30 to 150 µs from the threads that count.
LOOKS_A_RUN, LONGEST_NAP = 8, 0.05


def shortest_seconds(ranks: int) -> float:
    return max(0.005, ranks * SECONDS_A_REQUEST)


def longest_seconds(ranks: int) -> float:
    return max(0.4, 8 * ranks * SECONDS_A_REQUEST)


def report_seconds(ranks: int, report_bytes: int, elapsed: float) -> float:
    """The least time to the next report of a rank that has more to do. The first come sooner."""
    unhurried = min((ranks - 1) / REPORTS_A_SECOND, UNHURRIED_SECONDS, elapsed)
    adding = report_bytes * ranks / REPORT_BYTES_A_SECOND
    return min(max(unhurried, adding), LONGEST_UNREPORTED_SECONDS)


def nap_seconds(run_seconds: float) -> float:
    """How long the mail may lie, while a device has a run of this length to get on with."""
    return min(run_seconds / LOOKS_A_RUN, LONGEST_NAP)


@dataclass
class Hand:
    """One rank, and the runs that it holds, with their costs."""

    rate: float  # cost a second
    guessed: bool
    queued: dict[range, float] = field(default_factory=dict)  # the first is being counted
    finished: dict[range, float] = field(default_factory=dict)  # but not yet reported
    started: float = 0.0  # when the first of the queued runs was begun
    late: bool = False  # its runs have been put back for others
    patience: float = 1.0  # doubles whenever it is late, so that some attempt is seen through
    _measured_seconds: float = 0.0
    _measured_cost: float = 0.0

    @property
    def held(self) -> dict[range, float]:
        return self.finished | self.queued

    @property
    def reserve_seconds(self) -> float:
        """The work that it will have left when it next asks for more."""
        return sum(list(self.queued.values())[1:]) / self.rate

    def grace_seconds(self, ranks: int) -> float:
        """Allows for dealing its runs again, too, which takes a round of short runs."""
        grace = FIRST_GRACE_SECONDS if self.guessed else GRACE_SECONDS
        return self.patience * (grace + shortest_seconds(ranks))

    def finish(self, seconds: float, now: float) -> None:
        run = next(iter(self.queued))
        cost = self.finished[run] = self.queued.pop(run)
        remembered = min(self._measured_seconds, max(MEMORY_SECONDS - seconds, 0))
        self.rate = (self.rate * remembered + cost) / (remembered + seconds + 1e-6)
        self._measured_seconds += seconds
        self._measured_cost += cost
        self.started, self.guessed = now, False

    def next_cost(self, seconds: float, ranks: int) -> float:
        """The work for about that long. One lucky run must not earn a huge one."""
        shortest = shortest_seconds(ranks)
        most = GROWTH * self._measured_cost or max(FIRST_SECONDS, shortest) * self.rate
        return min(min(max(seconds, shortest), longest_seconds(ranks)) * self.rate, most)

    def seconds_to_go(self, now: float) -> float:
        """Until its queue is empty. What is overdue may well take twice as long again."""
        costs, busy = list(self.queued.values()) or [0.0], now - self.started
        overdue = busy - costs[0] / self.rate if self.queued else 0.0
        return max(sum(costs) / self.rate - busy, 2 * overdue, 0.0)

    def fall_behind(self, now: float) -> None:
        self.patience *= 2
        self.rate = min(self.rate, next(iter(self.queued.values())) / (now - self.started))
        self.guessed = False
