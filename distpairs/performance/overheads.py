"""What messages cost rank 0, which is what limits a large cluster."""

import time
from dataclasses import dataclass

import numpy as np

from distpairs.counting.messages import Counted
from distpairs.pairs.bins import Bins
from distpairs.pairs.histogram import Sums
from distpairs.pairs.numbering import number_tiles
from distpairs.pairs.plan import Plan, Product
from distpairs.pairs.points import point_set
from distpairs.ranks.ledger import Ledger, Report
from distpairs.ranks.mail import Mail
from distpairs.ranks.runs import TileSet
from distpairs.ranks.world import World

BINS = 21_600
MESSAGES, RUNS_A_REPORT = 100, 3


@dataclass(frozen=True)
class Overheads:
    """The first two defaults were measured with MPICH on a two-core virtual machine."""

    request_seconds: float = 150e-6  # of rank 0's time, to take a request and send a run
    report_seconds: float = 300e-6  # more, if the request brings a report
    report_bytes: int = 8 * BINS
    latency_seconds: float = 1e-3  # each way, with the receiver's nap
    launch_seconds: float = 0.5e-3  # that a device loses on every run


def measure_overheads(world: World) -> Overheads:
    """Collective. Rank 0 times its answers to the last rank, which may be on another node."""
    if world.size == 1:
        return Overheads()
    plan = Plan([point_set(np.zeros((8192, 3)))], [Product(0)], Bins(np.arange(BINS + 1)))
    numbering = number_tiles(plan)
    missing = TileSet([range(numbering.tile_count)])
    ledger = Ledger(plan, numbering, Sums.zeros(1, BINS, False, False), missing)
    reports = []
    for first in range(0, MESSAGES * RUNS_A_REPORT, RUNS_A_REPORT):
        runs = [range(tile, tile + 1) for tile in range(first, first + RUNS_A_REPORT)]
        reports.append(Report(runs, Sums.zeros(1, BINS, False, False)))
        reports[-1].sums.outside[0] = sum(map(numbering.pairs_in, runs))

    mail, seconds = Mail(world), []
    for report in [None] * MESSAGES + reports:
        if world.rank == 0:
            seconds.append(_answer(mail, ledger))
        elif world.rank == world.size - 1:
            mail.send(0, Counted(world.rank, 1, 0.0, report))
            while mail.receive() is None:
                time.sleep(1e-4)
    world.idle_barrier()
    mail.close()
    request, with_report = np.median(np.reshape(world.bcast(seconds), (2, -1)), axis=1).tolist()
    return Overheads(request, max(with_report - request, 0))


def _answer(mail: Mail, ledger: Ledger) -> float:
    """The processor time for the next message, once it has come."""
    while True:
        began = time.thread_time()
        if (message := mail.receive()) is not None:
            break
        time.sleep(1e-4)
    if message.report:
        ledger.enter(message.report)
    mail.send(message.rank, range(1))
    mail.is_sending()
    return time.thread_time() - began
