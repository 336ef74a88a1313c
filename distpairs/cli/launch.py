"""Runs a job from the command line: with signals, progress and a summary."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from threading import Event
from typing import Any

from distpairs.cli.command import JobCommand
from distpairs.cli.progress import ProgressDisplay
from distpairs.cli.report import print_summary
from distpairs.errors import InputError, Interrupted
from distpairs.jobs import run_job
from distpairs.options import JobOptions, PairJobOptions
from distpairs.ranks.world import World

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)


def launch(command: JobCommand, options: JobOptions, world: World) -> None:
    if options.output is None and options.writes_result:
        raise InputError("say where the result goes, with -o OUT.h5")
    progress, stop = ProgressDisplay(), Event()
    stoppable = _stopping(stop, lambda: world.size == 1 and not progress.has_begun)
    with stoppable if isinstance(options, PairJobOptions) else nullcontext(), progress:
        result = run_job(
            command.function(), options, world.comm, progress=progress, stop=stop, share=False
        )
    if world.rank == 0:
        print_summary(result, command)
        if options.output is not None:
            print(f"\nwrote {options.output}")


@contextmanager
def _stopping(stop: Event, nothing_to_save: Callable[[], bool]) -> Iterator[None]:
    """A signal asks the job to save its progress and end. A second Ctrl-C does not wait."""

    def handle(number: int, frame: Any) -> None:
        if stop.is_set():
            if number == signal.SIGINT:
                os._exit(Interrupted.exit_status)
            return
        stop.set()
        if nothing_to_save():
            raise Interrupted("stopped before counting began")

    earlier = {number: signal.signal(number, handle) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
