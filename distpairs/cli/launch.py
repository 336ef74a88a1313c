"""Runs a job from the command line: with signals, progress and a summary."""

from contextlib import nullcontext
from pkgutil import resolve_name
from threading import Event

from distpairs.cli import signals, startup
from distpairs.cli.command import JobCommand
from distpairs.cli.progress import ProgressDisplay
from distpairs.cli.report import print_summary
from distpairs.errors import InputError
from distpairs.jobs import run_job
from distpairs.options import JobOptions, PairJobOptions
from distpairs.ranks.world import World


def launch(command: JobCommand, options: JobOptions, world: World) -> None:
    if options.output is None and options.writes_result and options.needs_output:
        raise InputError("say where the result goes, with -o OUT.h5")
    compute, progress, stop = resolve_name(command.compute), ProgressDisplay(), Event()
    stoppable = signals.stopping(stop, lambda: world.size == 1 and not progress.has_begun)
    with stoppable if isinstance(options, PairJobOptions) else nullcontext(), progress:
        startup.finish()
        result = run_job(compute, options, world.comm, progress=progress, stop=stop, share=False)
    if world.rank == 0:
        print_summary(result, command)
        if options.output is not None:
            print(f"\nwrote {options.output}")
