"""The commands. Each lives in the module of its name, which is imported only when it is used.

To add one, write `distpairs/cli/NAME.py` with `COMMAND = JobCommand(...)` or `Command(...)`, as
count.py and show.py do, and add its line here. "fpga build" would live in fpga_build.py.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distpairs.cli.command import Command, JobCommand

COMMANDS = {
    "count": "Count the pairs of points in each bin of distance",
    "wtheta": "Measure the angular correlation function w(θ) of a catalogue, with its covariance",
    "xi": "Measure the correlation function ξ(r) of Cartesian points, with its covariance",
    "scatter": "Compute the scattering curve of a structure, of shapes or of a simulation",
    "fit": "Fit shapes to a measured scattering curve",
    "stream": "Send detector frames through a graph of tasks",
    "fdtd": "Find the resonances of a disc or a map of permittivity, by 2D FDTD",
    "smear": "APE-smear an SU(3) gauge field",
    "run": "Run the job in a TOML file",
    "show": "Summarise, plot or export a result",
    "predict": "Predict a job's time on the device here, or on an FPGA board",
    "fpga build": "Write an FPGA design's source, and build it with the vendor's compiler",
    "devices": "List the devices here, and which rank would drive which",
    "scale": "Measure strong and weak scaling, and simulate larger clusters",
    "examples": "List the example jobs, or copy one",
}


def load(name: str) -> "Command | JobCommand":
    return import_module(f"distpairs.cli.{name.replace(' ', '_')}").COMMAND


def named_by(words: list[str]) -> str | None:
    """The command that a command line starts with."""
    return next((name for name in COMMANDS if name.split() == words[: len(name.split())]), None)


def overview() -> str:
    width = max(map(len, COMMANDS))
    commands = "\n".join(f"  {name:{width}}  {text}" for name, text in COMMANDS.items())
    return f"""usage: distpairs COMMAND [OPTIONS]

Exact pair-distance histograms on CPUs, GPUs and FPGAs, alone or under mpiexec or srun.

commands:
{commands}

examples:
  distpairs count points.csv --bins lin:0:216:21600 -o pairs.h5
  distpairs show pairs.h5 --plot pairs.png

`distpairs COMMAND --help` lists a command's options, and `distpairs --version` the version."""
