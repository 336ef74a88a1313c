"""Times `rdf` on 100,000 atoms of two kinds in a periodic cube of side 100, in 240 bins to 12.

python benchmarks/rdf.py memory --devices cuda      # 1,000 frames in an array; needs no MDAnalysis
taskset -c 0 python benchmarks/rdf.py file          # an XTC file, beside InterRDF and freud
python benchmarks/rdf.py growth                     # ten times the frames, as whole commands
"""

import argparse
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import distpairs

BINS, LAST, DENSITY = 240, 12.0, 0.1
EDGES = np.linspace(0, LAST, BINS + 1)


def gas(frames: int, atoms: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Positions in float32, as trajectories have them; the sides, which breathe; and the labels."""
    rng = np.random.default_rng(0)
    sides = ((atoms / DENSITY) ** (1 / 3) * rng.uniform(0.995, 1.005, frames)).astype(np.float32)
    positions = rng.random((frames, atoms, 3), np.float32)
    positions *= sides[:, None, None]
    return positions, sides, np.resize(["O", "H"], atoms)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    value = work()
    return time.perf_counter() - start, value


def memory(given: argparse.Namespace) -> None:
    positions, sides, labels = gas(frames := given.frames or 1000, given.atoms)
    where = {"devices": given.devices, "threads": given.threads}

    def counted(count: int) -> distpairs.Result:
        boxes = sides[:count, None]
        return distpairs.rdf(positions[:count], bins=EDGES, box=boxes, labels=labels, **where)

    alone = sum(
        distpairs.count_pairs(xyz, edges=EDGES, labels=labels, box=side, devices="cpu").by_label
        for xyz, side in zip(positions[:2], sides[:2], strict=True)
    )
    assert np.array_equal(counted(2)["counts"], alone)  # which compiles, too
    for _ in range(given.repeats):
        seconds, result = timed(lambda: counted(frames))
        (rank,) = result.ranks
        print(
            f"{rank['device']}: {frames:,} frames of {given.atoms:,} atoms in {seconds:.2f} s, "
            f"{1e3 * seconds / frames:.3f} ms a frame, of which dealing and counting "
            f"{1e3 * result.timings['phases']['count'] / frames:.3f}; "
            f"g is within {np.abs(result['g_total'][BINS // 4 :] - 1).max():.1e} of 1"
        )


def written(folder: str, frames: int, atoms: int) -> tuple[str, str]:
    """A GRO file and an XTC file."""
    import MDAnalysis

    positions, sides, labels = gas(min(frames, 20), atoms)
    universe = MDAnalysis.Universe.empty(atoms, trajectory=True)
    universe.add_TopologyAttr("names", labels)
    names = f"{folder}/gas.gro", f"{folder}/{frames}.xtc"
    with MDAnalysis.Writer(names[1], atoms) as writer:
        for frame in np.arange(frames) % len(sides):
            universe.atoms.positions = positions[frame]
            universe.dimensions = [*[sides[frame]] * 3, 90, 90, 90]
            writer.write(universe.atoms)
    universe.atoms.write(names[0])
    return names


def by_mdanalysis(universe: Any, frames: int) -> np.ndarray:
    from MDAnalysis.analysis.rdf import InterRDF

    counts = (
        InterRDF(universe.atoms, universe.atoms, BINS, (0, LAST)).run(stop=frames).results.count
    )
    counts[0] -= frames * len(universe.atoms)  # it pairs each atom with itself
    return counts / 2


def by_freud(universe: Any, frames: int) -> np.ndarray:
    import freud

    rdf = freud.density.RDF(BINS, LAST)
    for step in universe.trajectory[:frames]:
        box = freud.box.Box(*step.dimensions[:3])
        rdf.compute(freud.locality.AABBQuery(box, box.wrap(step.positions)), reset=False)
    return rdf.bin_counts / 2


def file(given: argparse.Namespace) -> None:
    """The peers count one g(r) of all atoms, from an open Universe. Ours has the three partials."""
    import MDAnalysis

    frames, few = given.frames or 50, given.peer_frames
    with tempfile.TemporaryDirectory() as folder:
        topology, trajectory = written(folder, frames, given.atoms)

        def ours(count: int) -> np.ndarray:
            options = {"bins": EDGES, "devices": "cpu", "threads": 1, "frames": f"1:{count}"}
            return distpairs.rdf(trajectory, topology=topology, **options)["counts"].sum(
                axis=(0, 1)
            )

        expected = ours(few)
        own = min(timed(lambda: ours(frames))[0] for _ in range(given.repeats)) / frames
        print(f"{len(os.sched_getaffinity(0))} core(s), {given.atoms:,} atoms")
        print(f"distpairs  {own:8.4f} s a frame, over {frames}, with the opening of both files")
        universe = MDAnalysis.Universe(topology, trajectory)
        for name, peer in (("freud", by_freud), ("MDAnalysis", by_mdanalysis)):
            if find_spec(name):
                seconds, counts = timed(lambda: peer(universe, few))  # noqa: B023
                moved = np.abs(counts - expected).sum() / expected.sum()
                print(
                    f"{name:10} {seconds / few:8.4f} s a frame, over {few}: "
                    f"{seconds / few / own:.0f} times as long; {moved:.0e} of the pairs differ"
                )


def growth(given: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for frames in (few := given.frames or 30, 10 * few):
            topology, trajectory = written(folder, frames, given.atoms)
            command = f"-m distpairs rdf {trajectory} --topology {topology} -o {folder}/g.h5"
            command += f" --bins lin:0:{LAST}:{BINS} --devices {given.devices or 'cpu'}"
            silent = [(os.POSIX_SPAWN_OPEN, out, os.devnull, os.O_WRONLY, 0) for out in (1, 2)]
            words = [sys.executable, *command.split()]
            _, status, usage = os.wait4(
                os.posix_spawn(words[0], words, os.environ, file_actions=silent), 0
            )
            assert status == 0
            timings = distpairs.read_result(Path(folder, "g.h5")).timings
            print(
                f"{frames:6,} frames: {timings['seconds']:6.2f} s, of which counting "
                f"{timings['phases']['count']:6.2f}; {usage.ru_maxrss / 1e3:.0f} MB at most"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("row", choices=["memory", "file", "growth"])
    parser.add_argument("--devices")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--frames", type=int)
    parser.add_argument("--atoms", type=int, default=100_000)
    parser.add_argument("--peer-frames", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    warnings.simplefilter("ignore")
    arguments = parser.parse_args()
    globals()[arguments.row](arguments)
