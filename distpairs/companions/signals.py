"""Signals, put off until a job's threads and ranks can all stop in good order."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from distpairs.jobs import Progress
from distpairs.ranks.world import World


@contextmanager
def halting(halt: threading.Event, *others: signal.Signals) -> Iterator[None]:
    """Ctrl-C and the other signals only set `halt`. A second Ctrl-C does not wait."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(*details: object) -> None:
        halt.set()
        signal.signal(signal.SIGINT, earlier[signal.SIGINT])

    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, *others)}
    try:
        for number in earlier:
            signal.signal(number, handle)
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def interruptible(world: World, progress: Progress) -> Iterator[Progress]:
    """A `progress` for all ranks to call together. There, Ctrl-C to any interrupts them all.

    A rank that left at once would leave its neighbours waiting for its edges.
    """
    if world.size == 1:
        yield progress
        return
    halt = threading.Event()

    def report(done: float) -> None:
        if any(world.allgather(halt.is_set())):
            raise KeyboardInterrupt
        if world.rank == 0:
            progress(done)

    with halting(halt):
        yield report
        report(1)
