"""The result of any job."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from distpairs.base.errors import InputError
from distpairs.io.results import read_parts, write_parts
from distpairs.jobs.kinds import KINDS


@dataclass
class Result:
    """A job fills in the first four fields, and `run_job` the others.

    `result["q"]` is `result.datasets["q"]`.
    """

    kind: str  # the command that makes it
    datasets: dict[str, np.ndarray]  # numbers or text; "fit/values" lies in the group "fit"
    units: dict[str, str] = field(default_factory=dict)  # by dataset
    attributes: dict[str, Any] = field(default_factory=dict)  # numbers, text, or short lists
    job: dict[str, Any] = field(default_factory=dict)  # every option, defaults included
    inputs: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each file read
    versions: dict[str, str] = field(default_factory=dict)
    timings: dict[str, Any] = field(default_factory=dict)  # seconds, pairs, phases: name -> seconds
    ranks: list[dict[str, Any]] = field(default_factory=list)  # rank, host, device, share, rate...
    timeline: list[dict[str, Any]] = field(default_factory=list)  # rank, activity, start, stop

    def __getitem__(self, name: str) -> np.ndarray:
        return self.datasets[name]

    def __contains__(self, name: str) -> bool:
        return name in self.datasets

    def summary(self) -> dict[str, Any]:
        """The lines that `distpairs show` starts with, by their labels."""
        return dict(self._shown("summary", lambda result: result.attributes)(self))

    def _shown(self, how: str, otherwise: Any = None) -> Any:
        """A function of the display of this kind of job."""
        display = KINDS[self.kind].load("display") if self.kind in KINDS else None
        if (function := getattr(display, how, otherwise)) is None:
            raise InputError(f"a result of {self.kind} has no {how}")
        return function

    def write(self, path: str | Path) -> None:
        """Write the file whole, or leave an earlier one as it was."""
        write_parts(Path(path), vars(self))


def read_result(path: str | Path) -> Result:
    """Read the whole of a result file."""
    return Result(**read_parts(Path(path)))
