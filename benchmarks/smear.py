"""APE smearing of a rough field, beside the tests' vectorised NumPy reference."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from distpairs.backends.discovery import bind_device
from distpairs.companions.smearing.links import Smearing, smear_field
from distpairs.mpi.world import World

sys.path.append(str(Path(__file__).parents[1] / "tests" / "smearing"))
import ape_reference

ALPHA = 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--space", type=int, default=8, help="a multiple of 8")
    parser.add_argument("--time", type=int, default=8, help="likewise")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--storage", nargs="+", default=["double"])
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--numpy", action="store_true", help="time NumPy, and compare the links")
    options = parser.parse_args()

    tiles = (options.time // 8, *[options.space // 8] * 3, 1, 1, 1)
    field = np.tile(ape_reference.random_su3((8, 8, 8, 8, 4), roughness=0.3), tiles)
    device = bind_device(World(), options.devices, options.threads, None)
    for storage in options.storage:
        smearing = Smearing(ALPHA, options.steps, storage=storage)
        runs = [
            smear_field(World(), device, field, smearing).phases for _ in range(options.repeats)
        ]
        best = min(runs, key=lambda phases: sum(phases.values()))
        seconds, split = sum(best.values()), ", ".join(f"{k} {v:.3f}" for k, v in best.items())
        lattice = f"{options.space}³ × {options.time}, {options.steps} steps, {storage}"
        print(f"{lattice}, {device}: {seconds:.3f} s from host to host ({split})")
        if options.numpy:
            times = []
            for _ in range(options.repeats):
                start = time.perf_counter()
                theirs = ape_reference.smeared(field, ALPHA)
                times.append(time.perf_counter() - start)
            ours = smear_field(World(), device, field, Smearing(ALPHA, 1, storage=storage)).field
            ratio, gap = min(times) * options.steps / seconds, abs(ours - theirs).max()
            print(f"NumPy: {min(times):.3f} s a step, {ratio:.0f} × ours; links within {gap:.1g}")


if __name__ == "__main__":
    main()
