"""The kinds of job. Each is a command, a Python function, and the `kind` of a job file or result.

Their parts are imported only when they are used, so that `--help` is quick.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

from distpairs.base.errors import InputError


@dataclass(frozen=True)
class Kind:
    purpose: str
    options: str  # a subclass of JobOptions
    compute: str  # compute(options, context) -> Result; see jobs/run.py
    # A module with summary(result) -> {label: text}, and perhaps plot(result, figure) and
    # table(result) -> the columns of a CSV file.
    display: str
    # For a job that counts pairs, queries(options, pool) -> those that `compute` will count.
    queries: str | None = None

    def load(self, part: Literal["options", "compute", "display", "queries"]) -> Any:
        return resolve_name(f"distpairs.{getattr(self, part)}")


KINDS = {
    "count": Kind(
        "Count the pairs of points in each bin of distance",
        "count.options:CountOptions",
        "count.job:count",
        "count.display",
        "count.job:queries",
    ),
    "wtheta": Kind(
        "Measure the angular correlation function w(θ) of a catalogue, with its covariance",
        "clustering.options:WthetaOptions",
        "clustering.job:compute",
        "clustering.display",
        "clustering.job:queries",
    ),
    "xi": Kind(
        "Measure ξ(r), multipoles or w_p of a survey or a box, with their covariance",
        "clustering.options:XiOptions",
        "clustering.job:compute",
        "clustering.display",
        "clustering.job:queries",
    ),
    "scatter": Kind(
        "Compute the scattering curve of a structure, of shapes or of a simulation",
        "scattering.options:ScatterOptions",
        "scattering.job:compute",
        "scattering.display",
        "scattering.job:queries",
    ),
    "fit": Kind(
        "Fit shapes or structures to a measured I(q) or G(r), or to a series of them",
        "scattering.fitting.options:FitOptions",
        "scattering.fitting.job:compute",
        "scattering.fitting.display",
        "scattering.fitting.job:queries",
    ),
    "rdf": Kind(
        "Measure every partial g(r) of a trajectory, with coordination numbers and errors",
        "liquids.options:RdfOptions",
        "liquids.job:compute",
        "liquids.display",
        "liquids.job:queries",
    ),
    "refine": Kind(
        "Move periodic atoms until they fit measured G(r) and S(q), by reverse Monte Carlo",
        "scattering.refine.options:RefineOptions",
        "scattering.refine.job:compute",
        "scattering.refine.display",
    ),
    "stream": Kind(
        "Send detector frames through a graph of tasks",
        "companions.stream.options:StreamOptions",
        "companions.stream.job:compute",
        "companions.stream.job",
    ),
    "fdtd": Kind(
        "Find the resonances of a disc or a map of permittivity, by 2D FDTD",
        "companions.fdtd.options:FdtdOptions",
        "companions.fdtd.job:compute",
        "companions.fdtd.job",
    ),
    "smear": Kind(
        "APE-smear an SU(3) gauge field",
        "companions.smearing.options:SmearOptions",
        "companions.smearing.job:compute",
        "companions.smearing.job",
    ),
}


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise InputError(f"the kind of a job is one of {', '.join(KINDS)}, not {name!r}")
    return KINDS[name]
