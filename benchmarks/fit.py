"""A protein's fit in water beside FoXS's: the whole command on one core, and the misfit.

python benchmarks/fit.py A2M_native.dat A2M_native.pdb.gz --foxs /path/to/foxs
"""

import argparse
import gzip
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from workloads import best_of

from distpairs import read_result

HIGHEST_Q = 0.5  # 1/Å, where FoXS stops


def run(folder: Path, *words: object) -> tuple[float, str]:
    """Its CPU seconds, and what it printed."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    ran = subprocess.run(list(map(str, words)), cwd=folder, capture_output=True, text=True)
    if ran.returncode:
        raise SystemExit(ran.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, ran.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("curve", type=Path)
    parser.add_argument("structure", type=Path, help="a PDB file, which may be gzipped")
    parser.add_argument("--foxs", type=Path, default=shutil.which("foxs"), help="IMP's program")
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--repeats", type=int, default=2, help="of ours; FoXS runs once")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder, text = Path(name), arguments.structure.read_bytes()
        is_packed = arguments.structure.suffix == ".gz"
        (folder / "model.pdb").write_bytes(gzip.decompress(text) if is_packed else text)
        words = f"--model model.pdb --solvent water --q-range 0 {HIGHEST_Q} --threads 1 -o fit.h5"
        ours = [sys.executable, "-m", "distpairs", "fit", arguments.curve.resolve(), *words.split()]
        seconds, (cpu, _) = best_of(
            arguments.repeats, partial(run, folder, *ours, "--devices", arguments.devices)
        )
        result = read_result(folder / "fit.h5")
        rows, about = len(result["q"]), result.attributes
        print(f"{about['points']:,} atoms, {rows:,} rows, on {result.ranks[0]['device']}")
        misfit = about["reduced_chi_squared"]
        print(f"  distpairs: {seconds:.2f} s ({cpu:.2f} of CPU), reduced χ² {misfit:.4g}")
        if arguments.foxs is None:
            print("  FoXS is not installed")
            return

        columns = [result[name] for name in ("q", "intensity", "sigma")]
        np.savetxt(folder / "curve.dat", np.column_stack(columns))
        peer = partial(run, folder, arguments.foxs.absolute(), "-o", "model.pdb", "curve.dat")
        its_seconds, (its_cpu, printed) = best_of(1, peer)
        # It divides by the number of rows, and ours by that less the four free numbers.
        its_misfit = float(re.findall(r"Chi\^2 = (\S+)", printed)[0]) * rows / (rows - 4)
        print(f"  FoXS: {its_seconds:.2f} s ({its_cpu:.2f} of CPU), reduced χ² {its_misfit:.4g}")
        print(f"  {its_seconds / seconds:.1f} × as fast, at {misfit / its_misfit:.2f} × its χ²")


if __name__ == "__main__":
    main()
