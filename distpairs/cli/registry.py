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
    "run": "Run the job in a TOML file",
    "show": "Summarise, plot or export a result",
    "devices": "List the devices here, and which rank would drive which",
    "examples": "List the example jobs, or copy one",
}


def load(name: str) -> "Command | JobCommand":
    return import_module(f"distpairs.cli.{name.replace(' ', '_')}").COMMAND
