"""DD + DR + RR on an octant of the sky, beside Corrfunc and TreeCorr where they are installed."""

import argparse
from functools import partial
from importlib.util import find_spec

import numpy as np
from workloads import ANGLES, clustered_sky, even_sky, median_of, timed

from distpairs.engine.pool import Pool
from distpairs.pairs.bins import Bins
from distpairs.pairs.index import Index
from distpairs.pairs.points import point_set
from distpairs.pairs.query import Product, Query

Sky = list[tuple[np.ndarray, np.ndarray]]
PRODUCTS = {"dd": (0, None), "dr": (0, 1), "rr": (1, None)}


def ours(sets: list[np.ndarray], edges: np.ndarray, devices: str, threads: int | None) -> list:
    products = [Product(*pair, name) for name, pair in PRODUCTS.items()]
    chords = Bins(2 * np.sin(np.radians(edges) / 2))
    query = Query(Index([point_set(points) for points in sets]), products, chords)
    with Pool(devices, threads) as pool:
        tables = pool.run(lambda coordinator: coordinator.count(query))
    return [tables[name]["count"] for name in PRODUCTS]


def corrfunc(sky: Sky, edges: np.ndarray, threads: int) -> list:
    from Corrfunc.mocks import DDtheta_mocks

    counts = []
    for first, second in PRODUCTS.values():
        other = {} if second is None else {"RA2": sky[second][0], "DEC2": sky[second][1]}
        pairs = DDtheta_mocks(not other, threads, edges, *sky[first], **other)["npairs"]
        counts.append(pairs if other else pairs // 2)
    return counts


def treecorr(sky: Sky, edges: np.ndarray, threads: int, **accuracy: float) -> list:
    from treecorr import Catalog, NNCorrelation

    catalogues = [Catalog(ra=ra, dec=dec, ra_units="deg", dec_units="deg") for ra, dec in sky]
    bins = {"min_sep": edges[0], "max_sep": edges[-1], "nbins": len(edges) - 1, "sep_units": "deg"}
    counts = []
    for first, second in PRODUCTS.values():
        pairs = NNCorrelation(**bins, **accuracy, metric="Arc")
        other = None if second is None else catalogues[second]
        pairs.process(catalogues[first], other, num_threads=threads)
        counts.append(pairs.npairs)
    return counts


PEERS = {  # the module, the call, and whether it is exact
    "corrfunc": ("Corrfunc", corrfunc, True),
    "treecorr-exact": ("treecorr", partial(treecorr, bin_slop=0), True),
    "treecorr-default": ("treecorr", treecorr, False),
}
# Exact TreeCorr takes a quarter of an hour over `survey`, which is far behind Corrfunc.
USUAL_PEERS = {"wide": list(PEERS), "survey": ["corrfunc", "treecorr-default"]}


def compare(name: str, sky: Sky, edges: np.ndarray, threads: int, counts: list, own: float) -> None:
    module, call, exact = PEERS[name]
    if not find_spec(module):
        print(f"  {name:17} is not installed")
        return
    seconds, theirs = timed(partial(call, sky, edges, threads))
    differ = np.abs(np.array(theirs, float) - counts).sum()
    print(
        f"  {name:17} {seconds:8.3f} s {seconds / own:7.1f} × ours; counts differ by {differ:,.0f}"
    )
    # Each code takes its own sines, so a pair within rounding of an edge may fall either way.
    if exact and differ > 1e-9 * np.sum(counts):
        raise SystemExit("the counts disagree")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--threads", type=int, help="default: 1 on a CPU")
    parser.add_argument("--points", type=int, help="default: 2^17 for wide on a CPU, else 2^20")
    parser.add_argument("--workloads", nargs="+", default=list(ANGLES), choices=ANGLES)
    parser.add_argument("--data", nargs="+", default=["even", "clustered"])
    parser.add_argument(
        "--peers", nargs="*", choices=PEERS, help="default: all, but no treecorr-exact on survey"
    )
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    on_cpu = options.devices == "cpu"
    threads = options.threads or (1 if on_cpu else None)

    for workload in options.workloads:
        n = options.points or (1 << 17 if on_cpu and workload == "wide" else 1 << 20)
        for data in options.data:
            sets = [{"even": even_sky, "clustered": clustered_sky}[data](n, 1), even_sky(n, 2)]
            edges = ANGLES[workload]
            count = partial(ours, sets, edges, options.devices, threads)
            seconds, counts = median_of(options.repeats, count)
            print(f"{workload}, {data} data, {n:,} points each, {options.devices}")
            print(f"  {'distpairs':17} {seconds:8.3f} s", flush=True)
            sky = [
                (np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z)))
                for x, y, z in map(np.transpose, sets)
            ]
            peers = USUAL_PEERS[workload] if options.peers is None else options.peers
            for name in peers if on_cpu else []:
                compare(name, sky, edges, threads or 1, counts, seconds)


if __name__ == "__main__":
    main()
