"""Progress and time left: a bar in a terminal or a notebook, and plain lines in a batch log."""

import shutil
import sys
import time
from collections.abc import Callable
from typing import Self

BAR_AFTER_SECONDS, REDRAW_SECONDS, BAR_LENGTH = 0.7, 0.1, 20
FIRST_LINE_SECONDS = 2.0  # the wait then doubles, so that a long job leaves a short log
LONGEST_WAIT_SECONDS = 120.0
UNITS = ("B", "kB", "MB", "GB", "TB", "PB")


class ProgressDisplay:
    """Inside `with`, call it with the share that is done. One that falls starts the next step.

    Short work shows nothing. Nor, without `log`, does any whose standard error is a file or a pipe.
    """

    def __init__(self, log: bool = False, clock: Callable[[], float] = time.monotonic) -> None:
        self._log, self._clock = log, clock

    def __enter__(self) -> Self:
        self._done, self._steps, self._drawn = 1.0, 0, 0
        self._entered = self._clock()
        self._due, self._wait = self._entered + BAR_AFTER_SECONDS, FIRST_LINE_SECONDS
        return self

    def __exit__(self, *exception: object) -> None:
        if self._drawn:
            self._draw("")

    def __call__(self, done: float) -> None:
        now = self._clock()
        if done < self._done or not self._steps:
            self._steps += 1
            self._started, self._started_from = now, done  # above 0 when a job resumes
        self._done = done
        if now < self._due or sys.stderr is None:
            return
        if sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"):
            if self._steps > 1 and now - self._started < BAR_AFTER_SECONDS:  # as in a fit
                self._draw(f"step {self._steps}, after {duration(round(now - self._entered))}")
            else:
                self._draw(f"{'━' * int(done * BAR_LENGTH):·<{BAR_LENGTH}} {self._words(now)}")
            self._due = now + REDRAW_SECONDS
        elif self._log and done < 1 and now - self._started >= FIRST_LINE_SECONDS:
            print(f"distpairs: {self._words(now)}", file=sys.stderr, flush=True)
            self._wait = min(2 * self._wait, LONGEST_WAIT_SECONDS)
            self._due = now + self._wait

    def _draw(self, line: str) -> None:
        """The cursor goes back to the start of the line, where a warning can overwrite it."""
        line = line[: shutil.get_terminal_size().columns - 1]
        print(line.ljust(self._drawn), end="\r", file=sys.stderr, flush=True)
        self._drawn = len(line)

    def _words(self, now: float) -> str:
        elapsed, gained = now - self._started, self._done - self._started_from
        words = f"step {self._steps}: " * (self._steps > 1)
        words += f"{self._done:.1%} done in {duration(round(elapsed))}"
        if not gained:
            return words
        return f"{words}, about {duration(round(elapsed * (1 - self._done) / gained))} left"


def in_bytes(nbytes: float) -> str:
    power = sum(nbytes >= 999.5 * 1000**k for k in range(len(UNITS) - 1))
    return f"{nbytes / 1000**power:.3g} {UNITS[power]}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.3g} s"
    minutes, seconds = divmod(round(seconds), 60)
    return (
        f"{minutes // 60:,} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min {seconds} s"
    )
