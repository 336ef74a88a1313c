"""What regions and weights add to the cost of a whole `wtheta` job, from arrays to covariance.

python benchmarks/jackknife.py --devices cuda
python benchmarks/jackknife.py --devices cpu --points 131072
"""

import argparse
import time
import warnings

import numpy as np

import distpairs
from distpairs.catalogues.origins import clustered_sky, even_sky

BINS = {"wide": "log:0.01:10000:30", "survey": "log:2.5:250:20"}  # arcmin
VARIANTS = {
    "plain": {},
    "100 regions": {"jackknife": 100},
    "1,000 regions": {"jackknife": 1000},
    "weights": {"weights": "w"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1 << 20, help="data, and as many randoms")
    parser.add_argument("--workloads", nargs="+", choices=BINS, default=list(BINS))
    parser.add_argument("--clustered", action="store_true", help="the data; default: even")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--devices")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", distpairs.DistpairsWarning)  # the first `wide` bins are empty

    rng, size = np.random.default_rng(0), arguments.points
    data, randoms = (
        dict(zip(("ra", "dec", "w"), (*sky(size, rng), 0.5 + rng.random(size)), strict=True))
        for sky in (clustered_sky if arguments.clustered else even_sky, even_sky)
    )
    common = {"units": "arcmin", "devices": arguments.devices, "threads": arguments.threads}
    for workload in arguments.workloads:
        common["bins"], best = BINS[workload], {}
        for options in VARIANTS.values():  # compiles the kernels
            few = ({name: column[:2000] for name, column in t.items()} for t in (data, randoms))
            distpairs.wtheta(*few, **common, **options)
        for _ in range(arguments.repeats):  # in turns, so that a slow spell hits all alike
            for name, options in VARIANTS.items():
                start = time.perf_counter()
                result = distpairs.wtheta(data, randoms, **common, **options)
                run = (time.perf_counter() - start, result)
                best[name] = min(best.get(name, run), run, key=lambda timed: timed[0])

        plain_seconds, plain = best["plain"]
        print(f"{workload}, {size:,} + {size:,} points, on {plain.ranks[0]['device']}")
        for name, (seconds, result) in best.items():
            assert all((result[term] == plain[term]).all() for term in ("dd", "dr", "rr")), name
            phases = ", ".join(f"{k} {v:.3f}" for k, v in result.timings["phases"].items())
            print(f"  {name:14}{seconds:7.3f} s  × {seconds / plain_seconds:.2f}  ({phases})")


if __name__ == "__main__":
    main()
