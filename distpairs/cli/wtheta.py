"""`distpairs wtheta`."""

from distpairs.cli.command import JobCommand
from distpairs.cli.correlation import plot, summary, table
from distpairs.clustering.options import WthetaOptions

COMMAND = JobCommand(
    WthetaOptions,
    "distpairs.clustering.job:wtheta",
    example="distpairs wtheta galaxies.fits --randoms r1.fits r2.fits --bins log:1:10000:20 "
    "--units arcmin --jackknife 100 -o w.h5\n"
    "distpairs wtheta mock:clustered:50000 --randoms mock:even:200000 --bins log:0.01:1:10 -o w.h5",
    summary=summary,
    plot=plot,
    table=table,
)
