"""Even points in a periodic cube, of which each rank makes and passes its own share.

    mpiexec -n 8 python benchmarks/scattered.py 4e7 --labels 3
    python benchmarks/scattered.py 1e9 --devices cuda --neighbours 1000
    python benchmarks/scattered.py 1e8 --devices cuda --neighbours 40000 --streamed 0.25

It reports the time and each rank's peak memory, and holds the counts to their closed form.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from distpairs import count_pairs
from distpairs.base.host import peak_bytes
from distpairs.mpi.world import World, launched_comm

BINS, CHUNK = 200, 1 << 20


def even_points(count: int, rank: int, columns: int) -> np.ndarray:
    table = np.empty((count, columns))

    def fill(start: int) -> None:
        np.random.default_rng([rank, start]).random(out=table[start : start + CHUNK])

    with ThreadPoolExecutor() as threads:
        list(threads.map(fill, range(0, count, CHUNK)))
    return table


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("points", type=lambda text: int(float(text)))
    parser.add_argument("--neighbours", type=float, default=100, help="within the last edge")
    parser.add_argument("--weights", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--labels", type=int, default=0, help="how many, mixed evenly")
    parser.add_argument("--streamed", type=float, help="again, in this share of the data's size")
    parser.add_argument("--devices", default="cpu")
    options, world = parser.parse_args(), World(launched_comm())
    share = len(range(world.rank, options.points, world.size))
    points = even_points(share, world.rank, 3)
    weights = even_points(share, world.size + world.rank, 1)[:, 0] if options.weights else None
    labels = None
    if options.labels:
        labels = np.random.default_rng(world.rank).integers(options.labels, size=share)
    edges = np.linspace(0, np.cbrt(options.neighbours / options.points * 0.75 / np.pi), BINS + 1)
    job = {"edges": edges, "box": 1, "devices": options.devices, "comm": world.comm}

    def count(rows: slice, memory: float | None = None) -> tuple[float, dict]:
        start, given = time.perf_counter(), {"points": points, "weights": weights, "labels": labels}
        own = {name: column[rows] for name, column in given.items() if column is not None}
        counted = count_pairs(**own, **job, scattered=True, memory=memory)
        return time.perf_counter() - start, vars(counted)

    count(slice(100_000))  # compiles the kernels
    seconds, counted = count(slice(None))
    peaks = world.allgather(peak_bytes())
    expected = options.points * (options.points - 1) / 2 * np.diff(4 / 3 * np.pi * edges**3)
    misses = ((counted["counts"] - expected) / np.sqrt(expected))[expected > 30]
    lines = [
        f"{options.points:,} points, {counted['counts'].sum():.4g} in the bins: {seconds:.2f} s",
        f"off the closed form by {misses.std():.2f} σ RMS, {abs(misses).max():.2f} σ at most",
        f"peaks in MB, for {share:,} points a rank: {', '.join(f'{p / 1e6:.0f}' for p in peaks)}",
    ]
    if options.streamed:
        nbytes = options.points * (24 + 8 * options.weights)
        again, streamed = count(slice(None), options.streamed * nbytes)
        np.testing.assert_equal(streamed, counted)
        lines.append(f"the same sums in less memory: {again:.2f} s, {again / seconds:.2f} times")
    if world.rank == 0:
        print("\n".join(lines))


if __name__ == "__main__":
    main()
