"""Scattering curves: gold spheres beside DebyeCalculator, and the error of the core–shell job.

python benchmarks/scatter.py gold [--peer-python VENV/bin/python]
python benchmarks/scatter.py gold --atoms 1000000 --devices cuda
python benchmarks/scatter.py core-shell
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
from workloads import best_of

Q = 0.05 * np.arange(1, 501)
LATTICE = 4.0782  # Å


def gold_sphere(atoms: int, jitter: float) -> np.ndarray:
    reach = int(np.cbrt(atoms * 3 / (2 * np.pi))) + 2  # in half cells
    sites = np.mgrid[-reach:reach, -reach:reach, -reach:reach].reshape(3, -1).T
    sites = sites[sites.sum(axis=1) % 2 == 0]
    nearest = np.sort(np.argsort((sites**2).sum(axis=1), kind="stable")[:atoms])
    return sites[nearest] * LATTICE / 2 + np.random.default_rng(0).normal(0, jitter, (atoms, 3))


def gold(arguments: argparse.Namespace) -> None:
    from distpairs import Atoms, scatter

    def ours(positions: np.ndarray):
        return scatter(
            Atoms(positions, "Au"),
            q=Q,
            radiation=arguments.radiation,
            devices=arguments.devices,
            threads=arguments.threads,
            bin_width=arguments.bin_width,
        )

    ours(gold_sphere(100, 0))  # compiles the kernels
    for jitter in arguments.jitter:
        positions = gold_sphere(arguments.atoms, jitter)
        seconds, result = best_of(arguments.repeats, partial(ours, positions))
        about, pairs = result.attributes, arguments.atoms * (arguments.atoms - 1) // 2
        phases = ", ".join(f"{name} {t:.3f}" for name, t in result.timings["phases"].items())
        print(f"{arguments.atoms:,} atoms, jitter {jitter} Å, on {result.ranks[0]['device']}")
        print(f"  distpairs: {seconds:.3f} s ({phases})")
        print(
            f"  counted {result.timings['pairs'] // pairs} time(s); bins of {about['bin_width']} Å;"
            f" estimated error {about['estimated_error']:.1e}"
        )
        if arguments.peer_python:
            exact = direct_sum(positions) * ours(positions[:1])["intensity"]
            print(f"  off the direct sum by {np.abs(result['intensity'] / exact - 1).max():.1e}")
            for method in arguments.peer_methods:
                peer_seconds, curve = time_peer(positions, method, arguments)
                difference = np.abs(curve / exact - 1).max()
                print(
                    f"  DebyeCalculator, {method}: {peer_seconds:.2f} s, off by {difference:.1e};"
                    f" distpairs is {peer_seconds / seconds:.1f} times as fast"
                )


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


def time_peer(
    positions: np.ndarray, method: str, arguments: argparse.Namespace
) -> tuple[float, np.ndarray]:
    """In a process of its own, since it brings PyTorch."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "exchange.npz")
        repeats = arguments.repeats if method == "grid" else 1
        np.savez(path, positions=positions, repeats=repeats, threads=arguments.threads)
        subprocess.run([arguments.peer_python, __file__, "peer", method, path], check=True)
        with np.load(path) as answer:
            return float(answer["seconds"]), answer["curve"]


def peer(method: str, path: str) -> None:
    import torch
    from debyecalculator import DebyeCalculator

    job = dict(np.load(path))
    torch.set_num_threads(threads := int(job["threads"]))
    calculator = DebyeCalculator(
        qmin=0.05,
        qmax=25.01,
        qstep=0.05,
        biso=0,
        device="cpu",
        pair_sum=method,
        num_threads=threads,
    )

    def curve(positions: np.ndarray) -> np.ndarray:
        return 2 * calculator.iq((["Au"] * len(positions), positions)).i  # it halves the sum

    curve(job["positions"][:100])
    seconds, intensity = best_of(int(job["repeats"]), partial(curve, job["positions"]))
    np.savez(path, seconds=seconds, curve=intensity)


def core_shell(arguments: argparse.Namespace) -> None:
    from distpairs import scatter
    from distpairs.resources import shipped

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
    for mode, run in ((spheres, gold), (shells, core_shell)):
        mode.set_defaults(run=run)
        mode.add_argument("--devices", default="cpu")
        mode.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    spheres.add_argument("--atoms", type=int, default=10_000)
    spheres.add_argument("--jitter", type=float, nargs="+", default=[0, 0.05], help="in Å")
    spheres.add_argument("--bin-width", type=float, help="in Å; by default, chosen")
    spheres.add_argument("--repeats", type=int, default=3)
    spheres.add_argument("--radiation", default="xray", help="none needs no periodictable")
    spheres.add_argument("--peer-python", help="a Python that has debyecalculator")
    spheres.add_argument("--peer-methods", nargs="+", default=["grid", "direct"])
    shells.add_argument("--points", type=int, nargs="+", default=[20_000, 200_000])
    shells.add_argument("--seeds", type=int, nargs="+", default=range(8))
    shells.add_argument("--sampling", nargs="+", default=["random", "sobol"])
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    if sys.argv[1:2] == ["peer"]:
        peer(*sys.argv[2:])
    else:
        main()
