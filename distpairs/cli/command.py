"""What a command's module declares.

`--help` imports that module, so it imports slow libraries only inside its functions, and takes
NumPy from distpairs.lazy.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from distpairs.options import JobOptions, Options

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

    from distpairs.files.results import Result


@dataclass(frozen=True)
class Command:
    """A command that is not a job."""

    options: type[Options]
    main: Callable[..., None]  # main(options) on rank 0; main(options, world) if `collective`
    example: str  # one or more command lines, for --help
    collective: bool = False
    launches: bool = False  # a job, and so leaves it to `launch` to finish the start-up


@dataclass(frozen=True)
class JobCommand:
    """A kind of job: a command, the `kind` of a job file, and how `show` presents its result."""

    options: type[JobOptions]
    compute: str  # "module:function", imported when it runs; distpairs.jobs gives its signature
    example: str
    summary: Callable[[Result], Mapping[str, str]]  # label -> text; printed after the job too
    plot: Callable[[Result, Figure], None] | None = None  # draws on an empty figure
    table: Callable[[Result], Mapping[str, ArrayLike]] | None = None  # the columns of a CSV
