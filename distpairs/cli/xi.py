"""`distpairs xi`."""

from distpairs.cli.command import JobCommand
from distpairs.cli.correlation import plot, summary, table
from distpairs.clustering.options import XiOptions

COMMAND = JobCommand(
    XiOptions,
    "distpairs.clustering.job:xi",
    example="distpairs xi haloes.h5 --box 500 --bins log:0.1:50:20 --jackknife 64 -o xi.h5\n"
    "distpairs xi galaxies.csv --randoms randoms.csv --bins lin:0:150:30 --weights w -o xi.h5",
    summary=summary,
    plot=plot,
    table=table,
)
