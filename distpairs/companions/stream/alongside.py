"""Runs a job's other pipelines, such as a simulated detector, in processes of their own."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from pathlib import Path
from threading import Event

from distpairs.base.errors import DistpairsError, Interrupted
from distpairs.base.threads import in_background
from distpairs.companions.stream import graph
from distpairs.companions.stream.options import StreamOptions
from distpairs.companions.stream.ring import ring_folder
from distpairs.companions.stream.task import Setting
from distpairs.io.paths import require_writable
from distpairs.jobs.context import Context
from distpairs.jobs.kinds import KINDS
from distpairs.jobs.run import run_job

PATIENCE_SECONDS = 10


@contextmanager
def running_alongside(options: StreamOptions, halt: Event) -> Iterator[Path]:
    """Yields the folder of the job's rings, which is private if it has such pipelines."""
    if not options.alongside:
        yield ring_folder()
        return
    require_writable(ring_folder() / "distpairs-")
    with tempfile.TemporaryDirectory(prefix="distpairs-", dir=ring_folder()) as rings:
        for text in options.alongside:
            with graph.naming("alongside"):
                graph.build(text, Setting(options.folder, Path(rings), {}, halt))
        processes = [_Process(text, options.folder, rings, halt) for text in options.alongside]
        try:
            yield Path(rings)
            for process in processes:
                process.await_end(0 if halt.is_set() else PATIENCE_SECONDS)
        finally:
            failures = [process.failure for process in processes if process.failure]
            for process in processes:
                process.stop()
            if failures:
                raise DistpairsError(f"alongside: {failures[0]}")


class _Process:
    def __init__(self, text: str, folder: Path, rings: str, halt: Event) -> None:
        self.failure = ""
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, text, str(folder)],
            env=os.environ | {"DISTPAIRS_RINGS": rings},
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C is for the job, which then ends this in good order
        )
        self._watcher = in_background(self._watch, halt)

    def _watch(self, halt: Event) -> None:
        assert self._process.stderr
        with self._process.stderr as errors:
            said = errors.read().strip()
        if status := self._process.wait():
            self.failure = said or f"its process ended with status {status}"
            halt.set()

    def await_end(self, seconds: float) -> None:
        wait([self._watcher], seconds)

    def stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self.await_end(PATIENCE_SECONDS)
        self._process.kill()


def _main(text: str, folder: str) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    in_background(end_with_parent)
    options = StreamOptions.parse({"pipeline": text, "devices": "cpu", "threads": 1}, Path(folder))
    try:
        run_job(KINDS["stream"].load("job"), options, Context())
    except Interrupted:
        pass
    except DistpairsError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _main(*sys.argv[1:])
