"""Every pair of a ball of points in 21,600 bins, beside pyausaxs where that is installed."""

import argparse
from functools import partial
from importlib.util import find_spec

import numpy as np
from workloads import crystal, timed

from distpairs import count_pairs
from distpairs.tools.trials import EDGES, ball_of


def pyausaxs_counts(points: np.ndarray, threads: int) -> np.ndarray:
    import pyausaxs

    pyausaxs.settings.general(threads=threads, verbose=False, offline=True)
    pyausaxs.settings.exv(pyausaxs.ExvModel.none)
    pyausaxs.settings.histogram(bin_width=0.01, weighted_bins=False)
    molecule = pyausaxs.create_molecule(*points.T.copy(), np.ones(len(points)))
    return np.asarray(molecule.distance_histogram().counts_aa())


def check_pyausaxs(points: np.ndarray, theirs: np.ndarray) -> None:
    """It rounds a float32 distance to the nearest bin, and counts each pair twice."""
    ours = count_pairs(points, edges=EDGES[1:] - 0.005, devices="cpu").counts
    shared = min(len(ours), len(theirs) - 1)
    moved = np.abs(np.cumsum(theirs[1:][:shared] / 2 - ours[:shared])).sum() / ours.sum()
    print(f"  pyausaxs puts {moved:.2%} of the pairs in another bin than the exact count")
    if moved > 0.01:
        raise SystemExit("the counts disagree")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--threads", type=int, help="default: 1 on a CPU")
    parser.add_argument("--points", type=int, help="default: 100,000 on a CPU, else 2,000,000")
    parser.add_argument("--models", nargs="+", default=["ball", "crystal"])
    parser.add_argument("--precisions", nargs="+", default=["exact", "single"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    on_cpu = options.devices == "cpu"
    n = options.points or (100_000 if on_cpu else 2_000_000)
    threads = options.threads or (1 if on_cpu else None)
    count = partial(count_pairs, edges=EDGES, devices=options.devices, threads=threads)
    gigapairs = n * (n - 1) / 2e9

    for model in options.models:
        points = {"ball": ball_of, "crystal": crystal}[model](n)
        print(f"fine, {model} of {n:,} points, {options.devices}")
        calls = {name: partial(count, points, precision=name) for name in options.precisions}
        for name in calls:
            count(points[:1000], precision=name)  # compiles
        if on_cpu and find_spec("pyausaxs"):
            calls["pyausaxs"] = partial(pyausaxs_counts, points, threads)
        best, counts = dict.fromkeys(calls, np.inf), {}
        for _ in range(options.repeats):  # in turns, so that a slow spell hits all alike
            for name, call in calls.items():
                seconds, counts[name] = timed(call)
                best[name] = min(best[name], seconds)
        for name, seconds in best.items():
            ratio = f"{best['pyausaxs'] / seconds:6.2f} × pyausaxs" if "pyausaxs" in best else ""
            print(f"  {name:9} {seconds:7.3f} s {gigapairs / seconds:8.2f} Gpairs/s {ratio}")
        if "pyausaxs" in counts:
            check_pyausaxs(points, counts["pyausaxs"])


if __name__ == "__main__":
    main()
