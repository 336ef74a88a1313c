"""Reverse Monte Carlo of NiTi, and single moves of `LiveCounts`.

python benchmarks/refine.py niti FOLDER
python benchmarks/refine.py live

FOLDER holds the files of the example atomicNiTi from fullrmc (B. Aoun, J. Comput. Chem. 37, 1102):
system.pdb or system.pdb.gz, experimental.gr and experimental.fq.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from workloads import best_of

from distpairs import LiveCounts, count_pairs, refine
from distpairs.scattering.refine.options import RefineOptions
from distpairs.scattering.refine.problem import Problem

EXAMPLE = {"closest": 2.2, "max_shift": 0.2, "swaps": 1 / 8, "scale": "0.8:1.2"}
DENSITY = 0.0705  # its atoms in 1 Å³


def niti(arguments: argparse.Namespace) -> None:
    folder, moves = arguments.folder, arguments.moves
    job = EXAMPLE | {"start": next(folder.glob("system.pdb*")), "gr": folder / "experimental.gr"}
    job |= {"moves": moves, "seed": arguments.seed, "threads": 1}
    if not arguments.gr_only:
        job["sq"] = {"data": folder / "experimental.fq", "form": "S-1"}
    result = refine(**job)
    seconds = result.timings["seconds"]
    print(f"{moves:,} moves on {result.ranks[0]['device']}")
    print(f"{seconds:.1f} s from files to result: {moves / seconds:,.0f} moves/s")
    for fit in zip(*(result[f"fits/{key}"] for key in ("names", "rw", "scale")), strict=True):
        print("{}: Rw {:.4f} at a scale of {:.3f}".format(*fit))

    recount = partial(count_pairs, result["positions"], labels=result["species"], box=result["box"])
    problem = Problem.of(RefineOptions.parse(job))
    fresh = problem.chi_squared(problem.models(recount(edges=result["edges"]).by_label))
    difference = abs(result["chi_squared"][-1] / fresh - 1)
    too_close = recount(edges=[0, EXAMPLE["closest"]]).counts.sum()
    print(f"χ² differs from a recount's by {difference:.1e} of it; {too_close} pairs are too close")
    if too_close or difference > 1e-9:
        raise SystemExit("the result is wrong")


def live(arguments: argparse.Namespace) -> None:
    rng, moves = np.random.default_rng(0), 20_000
    print("points, cut-off, space: µs a point in one call of many, and in a call of its own")
    for size, reach in ((6750, 20), (10_000, 3), (100_000, 3), (1_000_000, 3)):
        cube = np.eye(3) * np.cbrt(size / DENSITY)
        skewed = cube + np.diag(0.3 * cube.diagonal()[1:], -1)
        for name, box in (("open", None), ("cube", cube), ("triclinic", skewed)):
            points = rng.random((size, 3)) @ (cube if box is None else box)
            counts = LiveCounts(points, edges=np.linspace(0, reach, 100 * reach + 1), box=box)
            rows = rng.integers(size, size=moves)
            given = rows, points[rows] + rng.uniform(-0.1, 0.1, (moves, 3))
            together = best_of(3, partial(counts.move, *given))[0]
            alone = best_of(3, lambda move=counts.move, given=given: list(map(move, *given)))[0]
            times = ", ".join(f"{seconds / moves * 1e6:.2f}" for seconds in (together, alone))
            print(f"{size:,}, {reach}, {name}: {times}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    modes = parser.add_subparsers(required=True)
    modes.add_parser("live").set_defaults(run=live)
    example = modes.add_parser("niti")
    example.set_defaults(run=niti)
    example.add_argument("folder", type=Path)
    example.add_argument("--moves", type=int, default=800_000)
    example.add_argument("--seed", type=int, default=0)
    example.add_argument("--gr-only", action="store_true", help="leave out S(q)")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
