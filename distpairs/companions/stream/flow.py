"""Runs one stage in lanes: threads that each take a batch, work on it, and deliver it in turn.

A lane holds one batch at a time, so memory is bounded, and a slow sink holds the source back.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from threading import Barrier, Condition, Lock, Thread
from typing import Any

from distpairs.companions.stream.frames import Batch, Drain
from distpairs.companions.stream.graph import naming
from distpairs.companions.stream.record import Record
from distpairs.companions.stream.stages import Stage, Step
from distpairs.companions.stream.task import Setting
from distpairs.companions.stream.workers import Frames, Seconds, Worker


class Flow:
    def __init__(self, stage: Stage, setting: Setting, record: Record) -> None:
        self._stage, self._setting, self._record = stage, setting, record
        self.delivered = 0  # frames
        self.sums: list[Frames] = []  # each lane's
        self._drains: dict[Step, Drain] = {}
        self._taking, self._turns = Lock(), Condition()
        self._tickets = self._turn = 0
        self._failure: BaseException | None = None
        self._started = self._ended = 0.0

    def run(
        self, lanes: list[tuple[int, Callable[[], Worker]]], attend: Callable[[], None]
    ) -> None:
        """`lanes` has each one's rank, and how to open its worker. `attend` is the main thread's
        business meanwhile, and must sleep a little."""
        with ExitStack() as closing:
            # No output is touched until every worker is ready.
            ready = Barrier(len(lanes), lambda: self._open_drains(closing))
            threads = [
                Thread(target=self._lane, args=(*lane, ready), daemon=True) for lane in lanes
            ]
            for thread in threads:
                thread.start()
            while any(thread.is_alive() for thread in threads):
                attend()
        self._record.add_stage(self._stage, self.delivered, self._ended - self._started)
        if self._failure is not None:
            raise self._failure

    def _open_drains(self, closing: ExitStack) -> None:
        def close(step: Step) -> None:
            with naming(step.label):
                self._drains[step].end(self._failure is not None)

        try:
            for step in self._stage.steps:
                if step.role == "sink" and self._is_going():
                    task: Any = step.task
                    with naming(step.label):
                        self._drains[step] = step.held or task.open(step.layout, self._setting)
                    closing.callback(close, step)
        except BaseException as error:
            self._fail(error)
        self._started = self._ended = time.perf_counter()

    def _lane(self, rank: int, open_worker: Callable[[], Worker], ready: Barrier) -> None:
        worker = None
        seconds: Seconds = defaultdict(float)
        try:
            worker = open_worker()
        except BaseException as error:
            self._fail(error)
        ready.wait()
        if worker is None:
            return
        while self._carry_batch(rank, worker, seconds):
            pass
        try:
            sums, working = worker.finish()
        except BaseException as error:
            self._fail(error)
            return
        with self._turns:
            self.sums.append(sums)
            self._record.add_seconds(seconds)
            self._record.add_seconds(working)

    def _carry_batch(self, rank: int, worker: Worker, seconds: Seconds) -> bool:
        ticket, failure = None, None
        try:
            with self._taking:
                if not self._is_going():
                    return False
                ticket, self._tickets = self._tickets, self._tickets + 1
                batches = self._take(worker, seconds)
            outputs = worker.process([batch.frames for batch in batches]) if batches else []
        except BaseException as error:
            batches, failure = [], error
        # Even a failure waits its turn, so that all earlier frames are delivered, and no later.
        with self._turns:
            self._turns.wait_for(lambda: self._turn == ticket)
        try:
            if failure is not None:
                raise failure
            if batches and self._failure is None:
                self._deliver(batches, outputs, seconds)
                self._record.frames_by_rank[rank] += len(batches[0].frames)
        except BaseException as error:
            self._fail(error)
        with self._turns:
            self._turn += 1
            self._turns.notify_all()
        return bool(batches)

    def _take(self, worker: Worker, seconds: Seconds) -> list[Batch]:
        spares = dict(zip(self._stage.feeds, worker.spares, strict=True))
        batches = []
        for step, feed in self._stage.feeds.items():
            started = time.perf_counter()
            with naming(step.label):
                if (batch := feed.take(spares[step])) is None:
                    return []
            if step.layout.length is not None:  # a live source only waits
                seconds[step.label] += time.perf_counter() - started
            batches.append(batch)
        return batches

    def _deliver(self, batches: list[Batch], outputs: Frames, seconds: Seconds) -> None:
        for (step, drain), frames in zip(self._drains.items(), outputs, strict=True):
            started = time.perf_counter()
            with naming(step.label):
                drain.put(replace(batches[0], frames=frames))
            seconds[step.label] += time.perf_counter() - started
        if batches[0].arrivals is not None:
            self._record.latency.add(time.monotonic_ns() - batches[0].arrivals)
        for feed, batch in zip(self._stage.feeds.values(), batches, strict=True):
            feed.release(batch)
        self.delivered += len(batches[0].frames)
        self._ended = time.perf_counter()

    def _is_going(self) -> bool:
        halted = self._setting.halt.is_set() and not self._stage.is_epilogue
        return self._failure is None and not halted

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._setting.halt.set()
