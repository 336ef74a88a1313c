"""The real scheduler on simulated clusters. The clock is made up, so nothing here is timed."""

import numpy as np
import pytest

from distpairs.engine.scheduler import LONGEST_WAIT, Scheduler
from distpairs.engine.units import Costs
from distpairs.tools.simulation import Overheads, Simulation, Units

CORE, GPU = 1.3e9, 1.4e12


def simulated_seconds(rates, pairs, duration=None):
    return Simulation(rates, Units.tiles(pairs), Overheads(), duration=duration, clock=float).run()


def slowing(rates, since, factor):
    """Rank 0 is slower from some moment on, in the middle of a range too."""

    def duration(rank, pairs, start):
        seconds = pairs / rates[rank]
        unhurt = seconds if rank else min(max(since - start, 0), seconds)
        return unhurt + (seconds - unhurt) * factor

    return duration


@pytest.mark.parametrize(
    ("rates", "seconds", "least"),
    [
        ([CORE] * 16, 20, 0.99),
        ([CORE, 2 * CORE, 4 * CORE, 8 * CORE], 10, 0.99),
        ([CORE, CORE / 1000], 5, 0.99),
        ([CORE] * 16, 0.5, 0.9),
        ([GPU if rank % 16 == 0 else CORE * 2 ** (rank % 4) for rank in range(1024)], 30, 0.99),
    ],
    ids=["equal", "unequal", "a thousandth", "short", "1,024 ranks"],
)
def test_ranks_finish_together(rates, seconds, least):
    assert seconds / simulated_seconds(rates, seconds * sum(rates)) > least


def test_rank_0_is_seldom_called_from_its_own_counting(monkeypatch):
    looks, review = [], Scheduler.review
    monkeypatch.setattr(Scheduler, "review", lambda *given: looks.append(review(*given)))
    seconds = simulated_seconds([CORE] * 16, 20 * 16 * CORE)
    # It must look at least once in its longest wait.
    assert seconds / LONGEST_WAIT / 2 < len(looks) < 60 * seconds


@pytest.mark.parametrize("ranks", [16, 1024])
def test_a_large_table_reaches_rank_0_about_once(ranks):
    """Each of 128 regions has three rows of 1 MB, and its tiles come together."""
    units = Units.tiles(30 * ranks * CORE)

    def pages_of(tiles):
        first, last = (tile * 128 // units.costs.unit_count for tile in (tiles[0], tiles[-1]))
        return range(3 * first, 3 * last + 3)

    units = units._replace(pages_of=pages_of, page_bytes=10**6, pages=384)
    hosts = [rank // 16 for rank in range(ranks)]
    simulation = Simulation([CORE] * ranks, units, Overheads(), hosts, clock=float)
    assert simulation.run() < 32
    assert simulation.bytes_to_rank_0 < 2.5 * 384e6
    assert sum(len(tiles) for own in simulation.dealt for tiles in own) == units.costs.unit_count


def test_a_table_of_one_huge_row_is_not_taken_from_the_device_after_every_few_tiles():
    units = Units.tiles(4 * 30 * CORE)._replace(page_bytes=5 * 10**8)
    assert Simulation([CORE] * 4, units, Overheads(), clock=float).run() < 45


def test_long_units_are_not_passed_from_rank_to_rank():
    costs = Costs(np.arange(301), np.random.default_rng(0).uniform(0.1, 3, 300) * CORE)
    simulation = Simulation([CORE] * 128, Units(costs), Overheads(), clock=float)
    assert simulation.run() < 8
    assert sum(len(units) for own in simulation.dealt for units in own) < 360


def test_cores_add_to_a_gpu(monkeypatch):
    monkeypatch.setattr("distpairs.tools.simulation.JITTER", 0)
    alone = simulated_seconds([GPU], 10 * GPU)
    assert alone / simulated_seconds([GPU] + [CORE] * 15, 10 * GPU) > 1.01


@pytest.mark.parametrize("since", [0, 0.5, 5, 9, 9.9])
@pytest.mark.parametrize("factor", [3, 1000, 1e9])
def test_a_rank_that_slows_down_does_not_hold_up_the_end(since, factor):
    rates = [CORE] * 4
    at_best = since + (10 - since) * 4 / (3 + 1 / factor)
    assert simulated_seconds(rates, 40 * CORE, slowing(rates, since, factor)) < at_best + 0.5


def test_the_job_ends_when_every_rank_is_always_slower_than_before():
    seconds = simulated_seconds(
        [CORE] * 5, 1e9, lambda rank, pairs, start: (1 + start) * pairs / 1e8
    )
    assert seconds < 60
