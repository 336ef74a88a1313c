"""A survey of real size, through the real command on two ranks: its time and peak memory.

    python benchmarks/survey_size.py 1e7 --devices cuda

The randoms are ten times as many. Other flags go to `distpairs wtheta`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

from distpairs.base.host import peak_bytes
from distpairs.catalogues.origins import clustered_sky, clustered_w, even_sky
from distpairs.jobs.result import read_result

CHUNK = 5_000_000
JOB = "--bins log:0.5:50:20 --units arcmin --jackknife 100 --split-randoms 10 --weights w"


def write_catalogue(path: Path, count: int, clustered: bool) -> None:
    rng = np.random.default_rng([count, clustered])
    with h5py.File(path, "w") as file:
        columns = [file.create_dataset(name, (count,), "f8") for name in ("ra", "dec", "w")]
        step = count if clustered else CHUNK  # clusters are drawn all at once
        for start in range(0, count, step):
            size = min(step, count - start)
            values = (
                *(clustered_sky if clustered else even_sky)(size, rng),
                0.5 + rng.random(size),
            )
            for column, part in zip(columns, values, strict=True):
                column[start : start + size] = part


def as_rank(folder: Path, words: list[str]) -> int:
    """Run the command in this process, and note the most memory that it ever held."""
    from mpi4py import MPI

    from distpairs.cli import main

    status = main(words)
    (folder / f"peak-{MPI.COMM_WORLD.rank}").write_text(str(peak_bytes()))
    return status


def write_survey(folder: Path, galaxies: int) -> None:
    write_catalogue(folder / "data.h5", galaxies, clustered=True)
    write_catalogue(folder / "randoms.h5", 10 * galaxies, clustered=False)


def run(folder: Path, ranks: int, flags: list[str]) -> tuple[float, np.ndarray]:
    """The seconds that the whole command took, and each rank's peak bytes."""
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [launcher, "--bind-to", "none", "-n", ranks, sys.executable, __file__, "--as-rank"]
    command += [folder, "wtheta", folder / "data.h5", "--randoms", folder / "randoms.h5"]
    command += [*JOB.split(), *flags, "-o", folder / "w.h5"]
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), env=as_root | os.environ, capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    (folder / "printed").write_text(done.stdout + done.stderr)
    return seconds, np.array([int((folder / f"peak-{r}").read_text()) for r in range(ranks)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("galaxies", type=lambda text: int(float(text)))
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", help="a folder with room for 264 bytes a galaxy")
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as name:
        folder = Path(name)
        write_survey(folder, 1000)
        run(folder, arguments.ranks, flags)  # so that no compiler's memory is in the next
        _, libraries = run(folder, arguments.ranks, flags)
        write_survey(folder, arguments.galaxies)
        runs = [run(folder, arguments.ranks, flags) for _ in range(arguments.repeats)]
        print((folder / "printed").read_text())
        result = read_result(folder / "w.h5")

    points, peaks = 11 * arguments.galaxies, np.max([peaks for _, peaks in runs], axis=0)
    times = ", ".join(f"{seconds:.1f}" for seconds, _ in runs)
    print(f"{points:,} points in {times} s, from launch to exit")
    for rank, (peak, own) in enumerate(zip(peaks, libraries, strict=True)):
        print(
            f"rank {rank}: peak {peak / 1e6:,.0f} MB, of which the libraries {own / 1e6:,.0f} MB; "
            f"{(peak - own) / points:.1f} bytes a point"
        )
    centres = np.radians(np.hypot(result["edges"][:-1], result["edges"][1:]) / 2**0.5 / 60)
    misses = np.abs(result["w"] - clustered_w(centres)) / result["sigma"]
    print(f"w is within {misses.max():.1f} σ of the mock's known curve in every bin")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as-rank"]:
        sys.exit(as_rank(Path(sys.argv[2]), sys.argv[3:]))
    main()
