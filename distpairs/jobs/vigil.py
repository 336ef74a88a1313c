"""Ends a job whose rank 0 waits, in a step that all ranks take, for one that has frozen.

Nothing can free a thread from such a wait, so another saves the checkpoint and ends every rank.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

from distpairs.base.errors import Interrupted, Unsaved
from distpairs.base.threads import in_background
from distpairs.jobs.context import Context
from distpairs.mpi.world import WAIT

TICK_SECONDS, SIGNALLED_SECONDS = 0.25, 5.0
# A frozen rank cannot be told from a slow one. That may take so many times as long as rank 0 did,
# and may have had to read all the files alone, from a slow disk.
PATIENCE_SECONDS, SLOWNESS, SLOW_BYTES_A_SECOND = 25.0, 10, 5e6


@contextmanager
def vigil(context: Context, file_bytes: int) -> Iterator[None]:
    ended = Event()
    if context.abort and context.world.rank == 0 and context.world.size > 1:
        in_background(_watch, context, ended, PATIENCE_SECONDS + file_bytes / SLOW_BYTES_A_SECOND)
    try:
        yield
    finally:
        ended.set()


def _watch(context: Context, ended: Event, patience: float) -> None:
    """It counts its own ticks, since the clock also runs while the whole job is suspended."""
    working = waiting = signalled = 0.0  # seconds: since the last counting, and in this wait
    wait, reports = None, context.reports
    while not ended.wait(TICK_SECONDS):
        if WAIT.current is None or WAIT.current is not wait:
            working = (working + waiting + TICK_SECONDS) * (context.reports == reports)
            wait, reports, waiting, signalled = WAIT.current, context.reports, 0.0, 0.0
            continue
        waiting += TICK_SECONDS
        signalled += TICK_SECONDS * context.stop.is_set()
        if signalled > SIGNALLED_SECONDS:
            return _end(context, "stopped by a signal, while some rank did not answer")
        if waiting > patience + SLOWNESS * working:
            return _end(context, f"some rank has not answered for {waiting:.0f} s, as all must")
    return None


def _end(context: Context, cause: str) -> None:
    assert context.abort
    error, checkpoint = Interrupted(cause), context.checkpoint
    if checkpoint and (kept := checkpoint.save_now(None, 0.0)):
        where = f"{checkpoint.path} keeps {kept}, and the same command resumes"
        error = Interrupted(f"{cause}; {where}")
    elif context.reports:
        error = Unsaved(f"{cause}, and what was counted is not saved")
    context.say(str(error))
    context.abort(error.exit_status)
