"""A pulse in a metal box, beside Meep where some Python has it (Debian: python3-meep)."""

import argparse
import subprocess
import sys

import numpy as np

import distpairs

MEEP = """
import sys, time
import meep
side, steps = map(int, sys.argv[1:3])
meep.verbosity(0)
pulse = meep.Source(meep.GaussianSource(0.05, fwidth=0.05), getattr(meep, sys.argv[3]), (3, 5))
box = meep.Simulation(meep.Vector3(side, side), 1, sources=[pulse], Courant=0.7)
box.init_sim()
times = []
for _ in range(3):
    start = time.perf_counter()
    for _ in range(steps):
        box.fields.step()
    times.append(time.perf_counter() - start)
print("seconds", min(times))
"""


def meep_rate(python: str, side: int, polarization: str) -> float | None:
    steps, component = max(2 * 10**8 // side**2, 10), {"tm": "Ez", "te": "Hz"}[polarization]
    command = [python, "-c", MEEP, str(side), str(steps), component]
    done = subprocess.run(command, capture_output=True, text=True, env={"OMP_NUM_THREADS": "1"})
    if done.returncode:
        print(f"Meep did not run: {done.stderr.splitlines()[-1]}", file=sys.stderr)
        return None
    return side**2 * steps / float(done.stdout.split("seconds")[1].split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--polarization", default="tm")
    parser.add_argument("--absorber", type=int, default=0)
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--meep", metavar="PYTHON", help="such as /usr/bin/python3; one core")
    options = vars(parser.parse_args())
    side, repeats, python = (options.pop(name) for name in ("side", "repeats", "meep"))

    box = np.ones((side, side), np.float32)
    options |= {"permittivity": box, "frequency": 0.05, "energy_every": 480}
    results = [distpairs.fdtd(**options) for _ in range(repeats)]
    rate = max(result.attributes["cell_updates_per_second"] for result in results)
    energy, seconds = results[0]["energy"], min(result.timings["seconds"] for result in results)
    print(
        f"{side}², {options['polarization']}, {results[0].ranks[0]['device']}: "
        f"{rate / 1e9:.3g} Gcell updates/s; the whole job {seconds:.2f} s; "
        f"energy varies by {np.ptp(energy) / energy[0]:.1g}"
    )
    if python and (theirs := meep_rate(python, side, options["polarization"])):
        print(f"Meep: {theirs / 1e9:.3g} Gcell updates/s; we are {rate / theirs:.1f} times as fast")


if __name__ == "__main__":
    main()
