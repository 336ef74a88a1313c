"""The start of a command, which is mostly imports."""

import gc
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from distpairs.jobs.context import STOP_SIGNALS


@contextmanager
def starting(own_process: bool) -> Iterator[None]:
    """Until `finish`, signals wait, since what they should do depends on the command.

    So does the garbage collector: imports make many objects and no garbage, and searching them
    again and again, and once more at exit, is a fifth of a small job's time.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    if own_process:
        gc.disable()
    try:
        yield
    finally:
        finish()


def finish() -> None:
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
