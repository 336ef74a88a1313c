"""Progress and time left: a bar on a terminal, and plain lines in a batch log."""

import sys
import time
from collections.abc import Callable
from typing import Any, Self

BAR_AFTER_SECONDS = 0.7
FIRST_LINE_SECONDS = 2.0  # the wait then doubles, so that a long job leaves a short log
LONGEST_WAIT_SECONDS = 120.0


class ProgressDisplay:
    """Call it with the share that is done. A share that falls starts the job's next step."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._done = float("inf")
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def __call__(self, done: float) -> None:
        now = self._clock()
        if done < self._done:
            self._started, self._started_from = now, done  # above 0 when a job resumes
            self._wait, self._last_line = FIRST_LINE_SECONDS, now
        self._done = done
        elapsed, gained = now - self._started, done - self._started_from
        if sys.stderr.isatty():
            if self._bar is not None or elapsed >= BAR_AFTER_SECONDS:
                self._draw(done, _words(done, gained, elapsed))
        elif now - self._last_line >= self._wait and done < 1:
            print(f"distpairs: {_words(done, gained, elapsed)}", file=sys.stderr, flush=True)
            self._wait, self._last_line = min(2 * self._wait, LONGEST_WAIT_SECONDS), now

    def _draw(self, done: float, words: str) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress

            console = Console(stderr=True)
            self._bar = Progress(BarColumn(), "{task.description}", console=console, transient=True)
            self._bar.add_task(words, total=1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, description=words)


def _words(done: float, gained: float, elapsed: float) -> str:
    words = f"{done:.1%} done in {duration(round(elapsed))}"
    if not gained:
        return words
    return f"{words}, about {duration(round(elapsed * (1 - done) / gained))} left"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.3g} s"
    minutes, seconds = divmod(round(seconds), 60)
    return (
        f"{minutes // 60:,} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min {seconds} s"
    )
