"""`wtheta` and `xi` as Python functions."""

from typing import Any

from distpairs.clustering import job
from distpairs.clustering.options import WthetaOptions, XiOptions
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result
from distpairs.jobs.run import run_job


def wtheta(data: Any, randoms: Any, *, bins: Any, comm: Any = None, **options: Any) -> Result:
    """The angular correlation function w(θ) and its covariance.

    A catalogue is a path, a table with named columns, a pair `(ra, dec)` or an (N, 2) array, and
    `randoms` is one or a list of them. `bins` is `"log:FIRST:LAST:N"` or an array of edges. The
    other options are the command's flags, with _ for -. With `comm` the call is collective, and
    ranks other than 0 may pass None for the catalogues.
    """
    given = {"data": data, "randoms": randoms, "bins": bins, **options}
    return run_job(job.wtheta, WthetaOptions.parse(given), Context(comm))


def xi(data: Any, randoms: Any = None, *, bins: Any, comm: Any = None, **options: Any) -> Result:
    """The correlation function ξ(r) of Cartesian points, as `wtheta`; `box` needs no randoms."""
    given = {"data": data, "randoms": randoms, "bins": bins, **options}
    return run_job(job.xi, XiOptions.parse(given), Context(comm))
