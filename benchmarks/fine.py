"""Every pair of a ball of points in 21,600 bins, beside pyausaxs where that is installed."""

import argparse
from functools import partial
from importlib.util import find_spec

import numpy as np
from workloads import FINE_EDGES, ball, best_of, crystal

from distpairs import count_pairs


def pyausaxs_counts(points: np.ndarray) -> np.ndarray:
    import pyausaxs

    molecule = pyausaxs.create_molecule(*points.T.copy(), np.ones(len(points)))
    return np.asarray(molecule.distance_histogram().counts_aa())


def time_pyausaxs(points: np.ndarray, threads: int, repeats: int) -> float:
    import pyausaxs

    pyausaxs.settings.general(threads=threads, verbose=False, offline=True)
    pyausaxs.settings.exv(pyausaxs.ExvModel.none)
    pyausaxs.settings.histogram(bin_width=0.01, weighted_bins=False)
    seconds, theirs = best_of(repeats, partial(pyausaxs_counts, points))
    # It rounds a float32 distance to the nearest bin, and counts each pair twice.
    ours = count_pairs(points, edges=FINE_EDGES[1:] - 0.005, devices="cpu").counts
    shared = min(len(ours), len(theirs) - 1)
    moved = np.abs(np.cumsum(theirs[1:][:shared] / 2 - ours[:shared])).sum() / ours.sum()
    print(f"  pyausaxs puts {moved:.2%} of the pairs in another bin than the exact count")
    if moved > 0.01:
        raise SystemExit("the counts disagree")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--threads", type=int, help="default: 1 on a CPU")
    parser.add_argument("--points", type=int, help="default: 100,000 on a CPU, else 2,000,000")
    parser.add_argument("--models", nargs="+", default=["ball", "crystal"])
    parser.add_argument("--precisions", nargs="+", default=["exact", "single"])
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    on_cpu = options.devices == "cpu"
    n = options.points or (100_000 if on_cpu else 2_000_000)
    threads = options.threads or (1 if on_cpu else None)
    count = partial(count_pairs, edges=FINE_EDGES, devices=options.devices, threads=threads)
    gigapairs = n * (n - 1) / 2e9

    for model in options.models:
        points = {"ball": ball, "crystal": crystal}[model](n)
        print(f"fine, {model} of {n:,} points, {options.devices}")
        peer = None
        if on_cpu and find_spec("pyausaxs"):
            peer = time_pyausaxs(points, threads or 1, options.repeats)
            print(f"  {'pyausaxs':9} {peer:7.3f} s {gigapairs / peer:8.2f} Gpairs/s")
        for precision in options.precisions:
            count(points[:1000], precision=precision)  # compiles
            seconds, _ = best_of(options.repeats, partial(count, points, precision=precision))
            ratio = f"{peer / seconds:6.2f} × pyausaxs" if peer else ""
            print(f"  {precision:9} {seconds:7.3f} s {gigapairs / seconds:8.2f} Gpairs/s {ratio}")


if __name__ == "__main__":
    main()
