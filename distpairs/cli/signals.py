"""The signals that stop a job: Ctrl-C, and those of a batch system."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from distpairs.errors import Interrupted

if TYPE_CHECKING:
    from threading import Event

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)


@contextmanager
def stopping(stop: "Event", nothing_to_save: Callable[[], bool]) -> Iterator[None]:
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
