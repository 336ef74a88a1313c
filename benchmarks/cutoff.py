"""Fine bins inside a cut-off, beside FCFC and Corrfunc where those are at hand.

bao     200 bins to 200: with no weights, with weights, and with 100 bins of μ too
awkward the same against itself with log edges, a stray point, or other weights
fibres  DD in (s, μ) with 128 bitwise weights and angular ones, against plain weights
liquid  two labels in a periodic cube, 240 bins to 12
hod     the counts of w_p in a periodic cube: 20 log bins of r_p, and one of π
tiny    one call on 100 points
"""

import argparse
import os
import subprocess
import tempfile
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from workloads import best_of, clumped, octant_shell, timed

from distpairs import count_pairs, xi

BAO_EDGES, MU_BINS = np.linspace(0, 200, 201), 100
WEIGHTS = {"none": None, "0.5-1.5": (0.5, 1.5), "0-1": (0, 1)}


def fcfc(program: str, table: np.ndarray, with_mu: bool, threads: int) -> tuple[float, np.ndarray]:
    """Its seconds, less those of a run that only reads; and its sums over all pairs' weights."""
    weighted = table.shape[1] == 4
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "points"), table, "%.17g")
        Path(folder, "conf").write_text(
            f'CATALOG = points\nCATALOG_LABEL = D\nASCII_FORMATTER = "{"%lf " * table.shape[1]}"\n'
            f"POSITION = [$1, $2, $3]\n{'WEIGHT = $4' * weighted}\n"
            f"BINNING_SCHEME = {int(with_mu)}\n"
            f"MU_BIN_NUM = {MU_BINS}\nPAIR_COUNT = DD\nPAIR_COUNT_FILE = dd\nSEP_BIN_MIN = 0\n"
            "SEP_BIN_SIZE = 1\nOUTPUT_FORMAT = 1\nOVERWRITE = 2\n"
        )

        def run(last_edge: int) -> None:
            line = [Path(program).resolve(), "-c", "conf", "--s-max", str(last_edge)]
            env = os.environ | {"OMP_NUM_THREADS": str(threads)}
            subprocess.run(line, cwd=folder, env=env, check=True, capture_output=True)

        reading, counting = (timed(partial(run, edge))[0] for edge in (1, len(BAO_EDGES) - 1))
        shares = np.loadtxt(Path(folder, "dd"))[:, -1]
    return counting - reading, shares.reshape(MU_BINS, -1).T if with_mu else shares


def survey(options: argparse.Namespace) -> np.ndarray:
    rng, on_cpu = np.random.default_rng(0), options.devices == "cpu"
    size = options.points or (500_000 if on_cpu else 10_000_000)
    side = 1207 * np.cbrt(size / 500_000)
    points = 700 + side * rng.random((size, 3)) if on_cpu else octant_shell(size, 1080, 2450)
    return clumped(points, 8) if options.clustered else points


def bao(options: argparse.Namespace, count: Callable) -> None:
    rng, size = np.random.default_rng(1), len(points := survey(options))
    rows = [(name, False) for name in options.weights] + [("0.5-1.5", True)] * options.mu
    for name, with_mu in rows:
        weights = WEIGHTS[name] and rng.uniform(*WEIGHTS[name], size)
        mu_edges = np.linspace(0, 1, MU_BINS + 1) if with_mu else None
        call = partial(count, points, edges=BAO_EDGES, weights=weights, mu_edges=mu_edges)
        seconds, ours = best_of(options.repeats, call)
        line = f"bao{' (s, μ)' * with_mu}, weights {name}: {ours.counts.sum():.3g} pairs"
        line += f", {seconds:.3f} s"
        if options.fcfc:
            table = points if weights is None else np.column_stack([points, weights])
            theirs, shares = fcfc(options.fcfc, table, with_mu, options.threads or 1)
            sums = ours.counts if weights is None else ours.weighted
            differ = np.abs(shares / shares.sum() * sums.sum() - sums).max()
            line += f"; FCFC {theirs:.2f} s, {theirs / seconds:.2f} ×"
            line += f"; sums differ by {differ:.2g} at most"
        print(line, flush=True)


def against_first(calls: dict[str, Callable], repeats: int) -> None:
    times = {name: best_of(repeats, call)[0] for name, call in calls.items()}
    for name, seconds in times.items():
        print(f"{name}: {seconds:.3f} s, {seconds / next(iter(times.values())):.2f} times as long")


def awkward(options: argparse.Namespace, count: Callable) -> None:
    rng, size = np.random.default_rng(1), len(points := survey(options))
    plain = {"points": points, "edges": BAO_EDGES, "weights": rng.uniform(0.5, 1.5, size)}
    changes: dict[str, dict] = {
        "weights 0.5-1.5": {},
        "200 log bins": {"edges": np.geomspace(0.1, 200, 201)},
        "a stray point": {"points": np.vstack([points[1:], [1e9, 0, 0]])},
        "FKP weights": {"weights": 1 / (1 + 1e4 * rng.uniform(1e-5, 6e-4, size))},
        "signed weights": {"weights": rng.normal(size=size)},
        "weights over 30 decades": {"weights": 10 ** rng.uniform(-15, 15, size)},
        "mean separations": {"mean_separation": "weighted"},
    }
    calls = {name: partial(count, **plain | change) for name, change in changes.items()}
    against_first(calls, options.repeats)


def fibres(options: argparse.Namespace, count: partial) -> None:
    rng, size = np.random.default_rng(1), len(points := survey(options))
    job = {"bins": BAO_EDGES, "mu_bins": MU_BINS, "weights": rng.uniform(0.5, 1.5, size)}
    plain = partial(xi, points, points[:: size // 1000], **job, **count.keywords)
    degrees = np.geomspace(1e-4, 1, 40)
    more = {
        "bitwise_weights": rng.integers(-(2**63), 2**63, (size, 2)),
        "angular_weights": (degrees, 1 + 0.5 * np.exp(-degrees / 0.05)),
    }
    with warnings.catch_warnings(action="ignore"):  # of the few randoms
        against_first({"plain": plain, "bits and angles": partial(plain, **more)}, options.repeats)


def beside_corrfunc(
    name: str, ours: Callable, theirs: Callable, repeats: int, number: int = 1
) -> None:
    def best(call: Callable) -> float:
        return min(timeit.repeat(call, number=number, repeat=repeats)) / number

    counts = ours().counts.ravel()
    line = f"{name}: {counts.sum():.3g} pairs, {1e3 * (seconds := best(ours)):.4g} ms"
    if find_spec("Corrfunc"):
        differ = np.abs(theirs()["npairs"] // 2 - counts).sum()
        peer = min(best(partial(theirs, isa=isa)) for isa in ("fastest", "avx", "fallback"))
        line += (
            f"; Corrfunc {1e3 * peer:.4g} ms, {peer / seconds:.2f} ×; counts differ by {differ:.0f}"
        )
    print(line, flush=True)


def corrfunc(function: str, *arguments: object, **options: object) -> np.ndarray:
    from Corrfunc import theory

    return getattr(theory, function)(*arguments, **options)


def in_box(size: int, side: float, options: argparse.Namespace) -> np.ndarray:
    points = side * np.random.default_rng(0).random((options.points or size, 3))
    return clumped(points, side / 150) % side if options.clustered else points


def liquid(options: argparse.Namespace, count: Callable) -> None:
    points, edges = in_box(100_000, 100, options), np.linspace(0, 12, 241)
    edges[0] = 1e-9  # or Corrfunc pairs each point with itself
    ours = partial(count, points, edges=edges, labels=np.arange(len(points)) % 2, box=100)
    theirs = partial(corrfunc, "DD", 1, options.threads or 1, edges, *points.T.copy(), boxsize=100)
    beside_corrfunc("liquid", ours, theirs, 2 * options.repeats)


def hod(options: argparse.Namespace, count: Callable) -> None:
    points, edges = in_box(100_000, 500, options), np.geomspace(0.1, 30, 21)
    ours = partial(count, points, edges=edges, pi_edges=[0, 60], box=500)
    theirs = partial(corrfunc, "wp", 500, 60, options.threads or 1, edges, *points.T.copy())
    beside_corrfunc("hod", ours, theirs, 2 * options.repeats)


def tiny(options: argparse.Namespace, count: Callable) -> None:
    points, edges = np.random.default_rng(0).random((100, 3)), np.linspace(0.01, 0.5, 21)
    theirs = partial(corrfunc, "DD", 1, 1, edges, *points.T.copy(), periodic=False)
    beside_corrfunc("tiny", partial(count, points, edges=edges), theirs, 5, number=500)


def main() -> None:
    rows = {row.__name__: row for row in (bao, awkward, fibres, liquid, hod, tiny)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", default=list(rows))
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--threads", type=int, help="default: 1 on a CPU")
    parser.add_argument("--points", type=int)
    parser.add_argument("--clustered", action="store_true", help="half the points lie in clumps")
    parser.add_argument("--weights", nargs="*", choices=WEIGHTS, default=list(WEIGHTS))
    parser.add_argument("--mu", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--fcfc", default=os.environ.get("FCFC"), help="FCFC_2PT, built with SIMD (default: $FCFC)"
    )
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    threads = options.threads or (1 if options.devices == "cpu" else None)
    for name in options.rows:
        rows[name](options, partial(count_pairs, devices=options.devices, threads=threads))


if __name__ == "__main__":
    main()
