import csv
import math
from pathlib import Path

import numpy as np
import pytest

from distpairs.cli import main
from distpairs.jobs.result import Result
from distpairs.mpi.world import World
from distpairs.tools.scaling import PHASES, Run, Study


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def result(devices, pairs, count, sort=0.0):
    """The file of a job that never ran, on devices of 1e9 pairs a second while busy."""
    ranks = [{"device": device, "threads": 1, "rate": 1e9} for device in devices.split()]
    timings = {"pairs": int(pairs), "phases": {"sort": sort, "count": count}}
    path = f"{devices} {pairs}.h5"
    Result("count", {}, timings=timings, ranks=ranks).write(path)
    return path


def scale(*arguments):
    assert main(["scale", *arguments, "--csv", "scaling.csv"]) == 0
    rows = csv.DictReader(Path("scaling.csv").read_text().splitlines())
    return {(row.pop("study"), int(row["ranks"])): {k: float(row[k]) for k in row} for row in rows}


def test_a_sweep_is_told_apart_into_strong_and_weak_series():
    rows = scale(
        result("cpu cpu", 2e10, 10, sort=2.5),
        result("cpu", 1e10, 10),
        result("cpu cpu cpu cpu", 1e10, 3, sort=2),
    )
    efficiencies = {key: row["efficiency"] for key, row in rows.items()}
    assert efficiencies == {("strong", 1): 1, ("strong", 4): 0.5, ("weak", 1): 1, ("weak", 2): 0.8}
    assert rows["strong", 4]["speedup"] == 2
    assert rows["weak", 2]["counting_efficiency"] == 1


def test_unlike_devices_are_held_to_the_sum_of_their_rates_alone():
    rows = scale(result("cpu", 1e9, 1), result("gpu", 9e10, 10), result("gpu cpu", 9e10, 12))
    assert rows["strong", 2]["efficiency"] == 0.75


def test_a_sweep_with_no_run_alone_says_what_stands_in(capsys):
    assert scale(result("cpu cpu", 1e10, 10))["other", 2]["efficiency"] == 0.5
    assert "rates while busy stand in" in capsys.readouterr().err


def test_rates_while_busy_are_of_the_pairs_in_tiles():
    ranks = [{"device": "cpu", "threads": 1, "rate": 1e9, "pairs": 10**9}] * 2
    timings = {"pairs": 10**12, "phases": {"count": 2}}
    Result("count", {}, timings=timings, ranks=ranks).write("near.h5")
    assert scale("near.h5")["other", 2]["efficiency"] == pytest.approx(0.5)


def test_a_simulation_is_labelled_and_scales_the_sort_with_the_points(capsys):
    sweep = result("cpu", 1e10, 10, sort=0.1)
    row = scale(sweep, "--simulate", "4", "--simulated-seconds", "10")["simulation", 4]
    assert (row["pairs"], row["sort"]) == pytest.approx((4e10, 0.2))
    assert 10 < row["count"] < 10.5
    assert "simulation rows were not run" in capsys.readouterr().out


def test_a_results_whole_time_traffic_and_memory_count():
    def on_hosts(hosts, phases, seconds):
        usage = {"device": "cpu", "threads": 1, "rate": 1e9, "peak_bytes": 5, "network_bytes": 7}
        timings = {"pairs": 10**10, "phases": phases, "seconds": seconds}
        ranks = [usage | {"host": host} for host in hosts]
        Result("xi", {}, timings=timings, ranks=ranks).write(f"{hosts}.h5")
        return f"{hosts}.h5"

    phases = {"regions": 1, "prepare": 2, "count": 2, "expect": 0.5}
    row = scale(on_hosts("a", {"count": 6}, 9), on_hosts("aab", phases, 6))["strong", 3]
    assert (row["seconds"], row["prepare"], row["other"]) == (6, 3, 1)
    assert (row["efficiency"], row["counting_efficiency"]) == pytest.approx((0.5, 1))
    assert (row["nodes"], row["network_bytes"], row["node_bytes"]) == (2, 21, 10)


def test_a_large_simulated_job_is_sorted_by_every_node():
    sweep = result("gpu", 2e12, 1, sort=1)  # of 2e6 points
    row = scale(sweep, "--simulate", "16", "--simulated-seconds", "6.25")["simulation", 16]
    assert row["pairs"] == 2e14
    assert 10 / 16 < row["sort"] < 3
    assert row["network_bytes"] > 2e7 * 28 * 15 / 16


def test_jobs_of_its_own_give_a_table_and_a_plot():
    rows = scale("--seconds", "0.05", "--devices", "cpu", "--plot", "scaling.png")
    assert list(rows) == [("strong", 1), ("weak", 1)]
    row = rows["weak", 1]
    assert row["pairs"] > 1e5 and row["count"] > 0 and row["sort"] > 0 and row["read"] > 0
    assert row["pairs_per_second"] == pytest.approx(row["pairs"] / sum(row[k] for k in PHASES))
    assert Path("scaling.png").read_bytes().startswith(b"\x89PNG")


def test_a_job_file_is_timed_and_simulated_and_leaves_nothing_behind():
    lines = ['kind = "wtheta"', 'data = "mock:even:3000"', 'randoms = "mock:even:6000:1"']
    Path("job.toml").write_text("\n".join([*lines, 'bins = "log:1:10:3"', "jackknife = 8"]))
    rows = scale("job.toml", "--devices", "cpu", "--simulate", "4", "--simulated-seconds", "5")
    assert rows["strong", 1]["pairs"] == math.comb(9000, 2)
    assert 5 < rows["simulation", 4]["count"] < 5.5
    assert sorted(path.name for path in Path().iterdir()) == ["job.toml", "scaling.csv"]


def test_a_job_that_counts_no_pairs_is_timed_too():
    Path("job.toml").write_text('kind = "fdtd"\nradius = 10\nsteps = 2000')
    (row,) = scale("job.toml", "--devices", "cpu").values()
    assert (row["pairs"], row["efficiency"]) == pytest.approx((0, 1))


def test_the_sums_of_a_sweeps_regions_are_charged_for():
    """Three nodes send rank 0's most of a table of 154 MB, and some of its rows more than once."""
    timings = {"pairs": 10**11, "phases": {"count": 10}}
    counts = np.zeros((3, 64, 1000, 100), np.int64)
    ranks = [{"device": "cpu", "threads": 1, "rate": 1e8, "pairs": 10**9}]
    Result("xi", {"by_region/dd/counts": counts}, timings=timings, ranks=ranks).write("xi.h5")
    row = scale("xi.h5", "--simulate", "4", "--simulated-seconds", "10")["simulation", 4]
    assert counts.nbytes / 2 < row["network_bytes"] < 3 * counts.nbytes
    assert 0.02 < row["reduce"] < 0.5


def test_a_study_sizes_its_jobs_by_each_devices_rate_alone(monkeypatch):
    """On a made-up clock: a GPU counts three times what a CPU does, and ranks together lose 20%."""
    rates, study = [1e9, 3e9], Study(World(), "cpu", 1, None)
    study._devices = [("cpu", 1), ("gpu", 1)]

    def timed(make, ranks):
        pairs = make.args[0]
        rate = sum(rates[rank] for rank in ranks) * (0.8 if len(ranks) > 1 else 1)
        return Run(pairs, {"count": pairs / rate}, [study._devices[rank] for rank in ranks], [])

    monkeypatch.setattr(study, "_time", timed)
    studies = study.of_example("ball", [1, 2], seconds=2)
    assert [run.pairs for run in studies["weak"]] == pytest.approx([2e9, 8e9])
    assert [run.pairs for run in studies["strong"]] == pytest.approx([2e9, 2e9])
    assert [series[1].efficiency for series in studies.values()] == pytest.approx([0.8, 0.8])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--ranks 1 4", "mpiexec -n 4"),
        ("--plot scaling.doc", ".png"),
        ("job.toml empty.h5", "job.toml as a result"),
        ("empty.h5 --example-job survey", "for the examples"),
        ("--network 10", "--simulate"),
        ("--csv nowhere/scaling.csv", "no folder"),
        ("empty.h5", "not the result of a job that counted pairs"),
        ("empty.h5 --csv empty.h5", "overwrite"),
    ],
)
def test_bad_input_is_named_before_any_job_runs(arguments, cause, capsys):
    Result("fdtd", {}).write("empty.h5")
    Path("job.toml").touch()
    assert main(["scale", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
