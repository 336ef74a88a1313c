"""Runs a job of any kind, for the command line and for Python alike.

A job is a model of options and a function of them:

- with `PairJobOptions`, `compute(options, pool) -> Result`, which runs on rank 0 alone;
- with other `JobOptions`, `compute(options, world, device, progress) -> Result | None`, which runs
  on every rank. Rank 0 returns the result, and may call `progress(done)` with 0 to 1.

A science's public function is then:

    def scatter(model, *, comm=None, **options):
        return run_job(compute, ScatterOptions.parse({"model": model, **options}), comm)
"""

import socket
import time
from collections.abc import Callable
from dataclasses import asdict
from threading import Event
from typing import Any

from distpairs.counting.record import Progress
from distpairs.files.paths import require_outputs
from distpairs.files.provenance import InputHashes, library_versions
from distpairs.files.results import Result
from distpairs.options import JobOptions, PairJobOptions
from distpairs.ranks.world import Comm, World


def run_job(
    compute: Callable[..., Result | None],
    options: JobOptions,
    comm: Comm | None = None,
    *,
    progress: Progress | None = None,
    stop: Event | None = None,
    share: bool = True,
) -> Result:
    """Bind devices, compute, record how, and write the result if the options name an output.

    With `comm` the call is collective. Every rank gets rank 0's error, and with `share` its result.
    A pair job with an output keeps a checkpoint beside it; setting `stop` saves that and ends.
    """
    world, started = World(comm), time.perf_counter()
    with world.together():
        if world.rank == 0:
            require_outputs([options.output] if options.output else [], options.input_paths())
            hashes = InputHashes(options.input_paths())

    checkpoint = None
    if isinstance(options, PairJobOptions):
        if options.output is not None:
            from distpairs.ranks.checkpoint import Checkpoint

            checkpoint = Checkpoint(f"{options.output}.checkpoint", options.checkpoint_every)
        result = _on_pool(
            compute, options, comm=comm, progress=progress, checkpoint=checkpoint, stop=stop
        )
    else:
        result = _on_every_rank(compute, options, world, progress or (lambda done: None))

    with world.together():
        if world.rank == 0:
            given = options.model_dump(mode="json", fallback=_summary)
            result.job = {"kind": result.kind} | given | result.job  # a job may resolve some itself
            result.inputs = hashes.wait() | result.inputs
            result.versions = library_versions()
            result.timings["seconds"] = time.perf_counter() - started
            if options.output is not None and options.writes_result:
                result.write(options.output)
                if checkpoint is not None:
                    checkpoint.discard()
    return world.bcast(result) if share else result


def _on_pool(compute: Callable[..., Any], options: PairJobOptions, **settings: Any) -> Result:
    from distpairs.counting.pool import Pool, run_on_pool

    def work(pool: Pool) -> Result:
        result, record = compute(options, pool), pool.record
        result.timings |= {"pairs": int(record.pairs), "phases": dict(record.phases)}
        result.ranks = [asdict(rank) | {"rate": rank.rate} for rank in record.ranks]
        result.timeline = [asdict(span) for span in record.timeline]
        return result

    return run_on_pool(
        work,
        devices=options.devices,
        threads=options.threads,
        bind=options.bind,
        share=False,
        **settings,
    )


def _on_every_rank(
    compute: Callable[..., Any], options: JobOptions, world: World, progress: Progress
) -> Result:
    from distpairs.ranks.binding import bind_device

    device = bind_device(world, options.devices, options.threads, options.bind)
    started = time.perf_counter()
    result = compute(options, world, device, progress)
    seconds = time.perf_counter() - started
    ranks = world.allgather(
        {
            "rank": world.rank,
            "host": socket.gethostname(),
            "device": str(device),
            "kind": device.kind,
            "threads": device.threads,
            "busy_seconds": seconds,
        }
    )
    if world.rank == 0:
        result.ranks = result.ranks or ranks
        result.timeline = result.timeline or [
            {"rank": rank["rank"], "activity": "compute", "start": 0, "stop": rank["busy_seconds"]}
            for rank in ranks
        ]
    return result


def _summary(value: Any) -> str:
    """What the record of a job says of an option that no file could spell, such as an array."""
    return f"<{type(value).__name__}>"
