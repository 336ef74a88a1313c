"""The throughput model, against published times and against counts made by hand."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest

from distpairs.backends.discovery import find_all, open_device
from distpairs.count.job import count
from distpairs.count.options import CountOptions
from distpairs.tools import workload as workloads
from distpairs.tools.boards import read_board, shipped_boards
from distpairs.tools.pair_designs import sweep, tailored
from distpairs.tools.throughput import best, estimate, published_work

BOARD = """kind = "board"
name = "Mine"
clock_mhz = 200
ii = 2
on_chip_mbit = 10
multipliers = 1000
memory_gb_s = 1000
link_gb_s = 1000
"""
PUBLISHED = [(board, run) for board in map(read_board, shipped_boards()) for run in board.published]


def job(n, bins="lin:0:2:100", **options):
    np.save("points.npy", np.random.default_rng(0).random((n, 3)))
    Path("job.toml").write_text(f'kind = "count"\npoints = "points.npy"\nbins = "{bins}"\n')
    Path("board.toml").write_text(BOARD)
    return CountOptions.parse({"points": "points.npy", "bins": bins, **options})


def candidate(workload, board, **build):
    design = tailored(workload, board, build)
    return next(each for each in sweep(workload, board, design) if each.design == design)


@pytest.mark.parametrize(("board", "run"), PUBLISHED)
def test_published_times(board, run):
    seconds = estimate(published_work(run, board), board).seconds
    assert seconds == pytest.approx(run.seconds, rel=0.05)
    assert seconds == pytest.approx(run.predicted_seconds or seconds, rel=0.001)


def test_the_manual_has_every_published_time(command):
    manual = (Path(__file__).parents[2] / "docs" / "predict.md").read_text(encoding="utf-8")
    tables = command("predict --published").split("\n\n")
    rows = [row for table in tables for row in table.splitlines()[1:]]
    assert len(rows) == 18
    for row in rows:
        assert " | ".join(re.split(r"\s{2,}", row)) in manual


def test_a_large_job_costs_its_pairs_over_its_lanes():
    workload = workloads.workload_of(count, job(300_000))
    board, pairs = read_board("board.toml"), 300_000 * 299_999 / 2
    plain = candidate(workload, board, units=3, unroll=8).estimate
    assert plain.limit == "distance units"
    assert 1 < plain.seconds / (pairs * 2 / (3 * 8 * 200e6)) < 1.02
    weighted = candidate(workload, board, units=3, unroll=8, weights=True, banks=4).estimate
    assert weighted.seconds / plain.seconds == pytest.approx(3 / 2, rel=0.01)  # II is 12 / 4
    assert (
        candidate(workload, board, units=3, unroll=8, bins=10).estimate.seconds > 3 * plain.seconds
    )

    starved = board.model_copy(update={"memory_gb_s": 0.001})
    assert candidate(workload, starved).estimate.limit == "memory bandwidth"


def test_distant_tiles_cost_nothing():
    near, every = (
        candidate(workloads.workload_of(count, job(300_000, bins)), read_board("board.toml"))
        for bins in ("lin:0:0.01:100", "lin:0:2:100")
    )
    assert near.estimate.seconds < 0.3 * every.estimate.seconds


def test_memory_and_the_best_build():
    workload = workloads.workload_of(count, job(5000, "lin:0:2:2000", precision="u16"))
    board = read_board("board.toml")
    design = tailored(workload, board, {"units": 4, "unroll": 36, "block": 100})
    assert design.footprint().on_chip_bits == 4 * (36 * 2002 * 32 + 2 * 100 * 3 * 16)
    assert (workload.coordinate_bits, workload.edge_bits) == (10, 22)  # 1000 steps; 2000²
    candidates = sweep(workload, board, design)
    assert board.holds(best(candidates).design)
    assert not board.holds(design)


def test_a_timed_device_is_scaled_by_the_share_that_it_counted(monkeypatch):
    workload = workloads.workload_of(count, job(100_000))
    clock = [0.0]

    class Steady:
        guessed_rate = 1e8
        check = load = staticmethod(lambda *given: None)

        def count(self, run):
            clock[0] += workload.costs.of([run]) / 1e7

    monkeypatch.setattr(workloads, "driver_for", lambda device: Steady())
    monkeypatch.setattr(workloads.time, "perf_counter", lambda: clock[0])
    seconds = workloads.measured_seconds(workload, open_device(find_all()[0], 1))
    assert seconds == pytest.approx(100_000**2 / 2 / 1e7, rel=0.01)
    assert clock[0] < seconds / 20


def test_the_command(command):
    job(2000)
    printed = command(
        "predict job.toml --precision u16 --board zcu102 --build units=4 unroll=36 "
        "--plot sweep.png --csv sweep.csv"
    )
    assert "2e+06 pairs, 100 bins, u16" in printed
    assert "4 × 36, II 2" in printed
    assert Path("sweep.png").read_bytes().startswith(b"\x89PNG")
    rows = list(csv.DictReader(Path("sweep.csv").read_text().splitlines()))
    assert ("4", "36") in {(row["units"], row["unroll"]) for row in rows}
    assert not Path("job.h5").exists()
    build = printed.splitlines()[-1].removeprefix("distpairs ")
    assert "--coordinate-bits 16" in build
    assert "v++ --link" in command(f"{build} --print-commands")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "either a job file"),
        ("job.toml --plot sweep.png", "a job on a board"),
        ("job.toml --board job.toml", 'starts with kind = "board"'),
        ("job.toml --board zcu102 --csv job.toml", "would overwrite"),
        ("job.toml --board zcu102 --plot sweep.doc", ".png"),
        ("job.toml --board bad.toml", "did you mean clock_mhz"),
        ("job.toml --board zcu102 --build units", "KEY=VALUE"),
        ("job.toml --board zcu102 --build coordinate-bits=16", "needs --coordinate-bits 64"),
    ],
)
def test_bad_input_is_named(command, words, cause):
    job(100)
    Path("bad.toml").write_text(BOARD.replace("clock_mhz", "clock_hz"))
    assert cause in command(f"predict {words}", status=2)
