"""Scattering curves: gold beside DebyeCalculator, signed points beside pyausaxs, and a core–shell.

python benchmarks/scatter.py gold
python benchmarks/scatter.py gold --atoms 2000 --jitter 0 --peer-methods direct
python benchmarks/scatter.py gold --atoms 1000000 --devices cuda
python benchmarks/scatter.py signed --threads 1
python benchmarks/scatter.py signed --points 2000000 --devices cuda
python benchmarks/scatter.py core-shell
"""

import argparse
import os
import tomllib
from functools import partial
from importlib.util import find_spec

import numpy as np
from workloads import best_of

from distpairs import Atoms, Result, scatter
from distpairs.base.kernels import shipped
from distpairs.tools.trials import ball_of

Q = 0.05 * np.arange(1, 501)
LATTICE = 4.0782  # Å
MOST_COMPARED = 20_000  # atoms; a direct sum over more takes many minutes
ACCURACY, PEER_ACCURACY = 1e-3, 1e-2  # the peer sums in float32


def gold_sphere(atoms: int, jitter: float) -> np.ndarray:
    reach = int(np.cbrt(atoms * 3 / (2 * np.pi))) + 2  # in half cells
    sites = np.mgrid[-reach:reach, -reach:reach, -reach:reach].reshape(3, -1).T
    sites = sites[sites.sum(axis=1) % 2 == 0]
    nearest = np.sort(np.argsort((sites**2).sum(axis=1), kind="stable")[:atoms])
    return sites[nearest] * LATTICE / 2 + np.random.default_rng(0).normal(0, jitter, (atoms, 3))


def gold(arguments: argparse.Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("radiation", "devices", "threads")}

    def ours(positions: np.ndarray) -> Result:
        return scatter(Atoms(positions, "Au"), q=Q, bin_width=arguments.bin_width, **options)

    ours(gold_sphere(100, 0))  # compiles the kernels
    times = {}
    for jitter in arguments.jitter:  # before any peer, whose idle threads may spin
        positions = gold_sphere(arguments.atoms, jitter)
        times[jitter] = (positions, *best_of(arguments.repeats, partial(ours, positions)))

    for jitter, (positions, seconds, result) in times.items():
        about, pairs = result.attributes, arguments.atoms * (arguments.atoms - 1) // 2
        phases = ", ".join(f"{name} {t:.3f}" for name, t in result.timings["phases"].items())
        print(f"{arguments.atoms:,} atoms, jitter {jitter} Å, on {result.ranks[0]['device']}")
        print(f"  distpairs: {seconds:.3f} s ({phases})")
        print(
            f"  counted {result.timings['pairs'] // pairs} time(s); bins of {about['bin_width']} Å;"
            f" estimated error {about['estimated_error']:.1e}"
        )
        if arguments.atoms <= MOST_COMPARED:
            exact = direct_sum(positions) * ours(positions[:1])["intensity"]
            check(result["intensity"], exact, ACCURACY)
            for method in arguments.peer_methods if arguments.radiation == "xray" else []:
                compare(method, positions, exact, seconds, arguments)


def check(curve: np.ndarray, exact: np.ndarray, accuracy: float) -> None:
    error = np.abs(curve / exact - 1).max()
    print(f"    off the direct sum by {error:.1e}", flush=True)
    if not error <= accuracy:
        raise SystemExit("the curves disagree")


def compare(
    method: str, positions: np.ndarray, exact: np.ndarray, own: float, arguments: argparse.Namespace
) -> None:
    if not (find_spec("debyecalculator") and find_spec("torch")):
        print(f"  DebyeCalculator, {method}: it or PyTorch is not installed")
        return
    import torch
    from debyecalculator import DebyeCalculator

    torch.set_num_threads(arguments.threads)
    grid = {"qmin": 0.05, "qmax": 25.01, "qstep": 0.05}
    peer = DebyeCalculator(
        **grid, biso=0, device="cpu", pair_sum=method, num_threads=arguments.threads
    )

    def curve(positions: np.ndarray) -> np.ndarray:
        return 2 * peer.iq((["Au"] * len(positions), positions)).i  # it halves the sum

    curve(positions[:100])
    repeats = arguments.repeats if method == "grid" else 1
    seconds, intensity = best_of(repeats, partial(curve, positions))
    print(f"  DebyeCalculator, {method}: {seconds:.3f} s, {seconds / own:.1f} × ours")
    check(intensity, exact, PEER_ACCURACY)


def direct_sum(positions: np.ndarray) -> np.ndarray:
    """With f = 1. Q is evenly spaced, so exp(iqr) is a coarse times a fine factor."""
    sums = np.zeros((20, 25))
    for i in range(1, len(positions)):
        distances = np.linalg.norm(positions[:i] - positions[i], axis=1)
        for r in np.array_split(distances, i // 1000 + 1):
            fine = np.cumprod(np.tile(np.exp(1j * Q[0] * r), (25, 1)), axis=0)
            coarse = np.cumprod([1 / r, *[fine[-1]] * 19], axis=0)
            sums += (coarse @ fine.T).imag
    return len(positions) + 2 * sums.ravel() / Q


def signed(arguments: argparse.Namespace) -> None:
    """The published ball, with the self term, at 500 q to 0.5."""
    points, rng = ball_of(arguments.points), np.random.default_rng(1)
    steps = np.where(np.linalg.norm(points, axis=1) < 54, -0.08, 0.07)
    models = {
        "plain": np.ones(len(points)),
        "two": steps,
        "eight": steps * rng.choice([0.4, 0.8, 1.2, 1.6], len(points)),
        "each": steps * rng.uniform(0.5, 1.5, len(points)),
    }
    q, pairs, first = 0.001 * np.arange(1, 501), len(points) * (len(points) - 1) // 2, 0.0
    ours = partial(scatter, q=q, devices=arguments.devices, threads=arguments.threads)
    for name in arguments.weights:
        weights = models[name]
        ours(points[:5000], weights=weights[:5000])  # compiles the kernels
        seconds, result = best_of(arguments.repeats, partial(ours, points, weights=weights))
        first, about = first or seconds, result.attributes
        phases = ", ".join(f"{phase} {t:.3f}" for phase, t in result.timings["phases"].items())
        print(f"{len(points):,} points, weights: {name}, on {result.ranks[0]['device']}")
        print(f"  distpairs: {seconds:.3f} s, {seconds / first:.2f} × the first ({phases})")
        print(
            f"  counted {result.timings['pairs'] // pairs} time(s); bins of {about['bin_width']} Å;"
            f" estimated error {about['estimated_error']:.1e}"
        )
        check(result["intensity"][29], powder_mean(points, weights, q[29]), ACCURACY)
        if arguments.devices == "cpu" and find_spec("pyausaxs"):
            peer = partial(pyausaxs_curve, points, weights, q, arguments.threads)
            theirs, curve = best_of(arguments.repeats, peer)
            error = np.abs(curve / result["intensity"] - 1).max()
            print(f"  pyausaxs: {theirs:.3f} s, {theirs / seconds:.2f} × ours, off by {error:.1e}")


def powder_mean(points: np.ndarray, weights: np.ndarray, q: float) -> float:
    """|Σ w exp(ik·r)|² over half the directions, which is enough of them for q R up to 4."""
    total = 0.0
    for z, share in zip(*np.polynomial.legendre.leggauss(8), strict=True):
        for angle in np.arange(8) * np.pi / 8:
            across = np.sqrt(1 - z * z)
            phases = q * points @ [across * np.cos(angle), across * np.sin(angle), z]
            total += (
                share / 16 * ((weights @ np.cos(phases)) ** 2 + (weights @ np.sin(phases)) ** 2)
            )
    return total


def pyausaxs_curve(
    points: np.ndarray, weights: np.ndarray, q: np.ndarray, threads: int
) -> np.ndarray:
    import pyausaxs

    pyausaxs.settings.general(threads=threads, verbose=False, offline=True)
    pyausaxs.settings.exv(pyausaxs.ExvModel.none)
    return pyausaxs.create_molecule(*points.T.copy(), weights).debye_raw(q)[1]


def core_shell(arguments: argparse.Namespace) -> None:
    job = tomllib.loads((shipped("configs") / "core-shell.toml").read_text())
    del job["kind"], job["output"]
    job |= {"devices": arguments.devices, "threads": arguments.threads}
    for sampling in arguments.sampling:
        for points in arguments.points:
            options = job | {"sampling": sampling, "points": points}
            results = (scatter(**options, seed=seed) for seed in arguments.seeds)
            errors = np.array([(r["intensity"] - r["exact"]) / r["exact"].max() for r in results])
            print(
                f"{sampling}, {points:,} points, {len(errors)} seeds: as shares of the peak, the "
                f"RMS error is {np.sqrt(np.mean(errors**2)):.2e}, the worst {abs(errors).max():.2e}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    modes = parser.add_subparsers(required=True)
    spheres, shells = modes.add_parser("gold"), modes.add_parser("core-shell")
    balls = modes.add_parser("signed")
    for mode, run in ((spheres, gold), (shells, core_shell), (balls, signed)):
        mode.set_defaults(run=run)
        mode.add_argument("--devices", default="cpu")
        mode.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    spheres.add_argument("--atoms", type=int, default=10_000)
    spheres.add_argument("--jitter", type=float, nargs="+", default=[0, 0.05], help="in Å")
    spheres.add_argument("--bin-width", type=float, help="in Å; by default, chosen")
    spheres.add_argument("--repeats", type=int, default=5)
    spheres.add_argument("--radiation", default="xray", help="none needs no periodictable")
    spheres.add_argument("--peer-methods", nargs="*", default=["grid"], choices=["grid", "direct"])
    balls.add_argument("--points", type=int, default=100_000)
    balls.add_argument("--repeats", type=int, default=3)
    sorts = ["plain", "two", "eight", "each"]
    balls.add_argument("--weights", nargs="+", default=sorts, choices=sorts, help="distinct ones")
    shells.add_argument("--points", type=int, nargs="+", default=[20_000, 200_000])
    shells.add_argument("--seeds", type=int, nargs="+", default=range(8))
    shells.add_argument("--sampling", nargs="+", default=["random", "sobol"])
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
