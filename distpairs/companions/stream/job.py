"""A pipeline as a job."""

from contextlib import ExitStack
from functools import partial
from threading import Event

from distpairs.backends.device import Device
from distpairs.base.errors import DistpairsError, Interrupted, warn
from distpairs.base.host import require_memory
from distpairs.companions.stream import graph, syntax
from distpairs.companions.stream.alongside import running_alongside
from distpairs.companions.stream.flow import Flow
from distpairs.companions.stream.options import StreamOptions
from distpairs.companions.stream.record import Record
from distpairs.companions.stream.remote import Exchange, RemoteWorker
from distpairs.companions.stream.stages import Preference, Stage, cut, share_out
from distpairs.companions.stream.task import Reduction, Setting
from distpairs.companions.stream.workers import Worker, open_worker
from distpairs.engine.record import Progress
from distpairs.jobs.context import STOP_SIGNALS, Context
from distpairs.jobs.result import Result

UNITS = {"tasks/seconds": "s", "latency/edges": "s"}


def compute(options: StreamOptions, context: Context) -> Result | None:
    world, device = context.world, context.device
    with world.together():
        preference = Preference.of(device, options.lanes)
    preferences, halt = world.allgather(preference), context.stop
    exchange = Exchange(world, halt)
    # A signal lets the batches in flight finish, and the files close.
    with context.stopping(*STOP_SIGNALS), world.together():
        try:
            if world.rank == 0:
                return _Run(options, device, preferences, exchange, context.progress).result(halt)
            exchange.serve(device)
        finally:
            exchange.close()
    return None


class _Run:
    """Rank 0's part."""

    def __init__(
        self,
        options: StreamOptions,
        device: Device,
        preferences: list[Preference],
        exchange: Exchange,
        progress: Progress,
    ) -> None:
        self._options, self._device, self._preferences = options, device, preferences
        self._exchange, self._progress = exchange, progress

    def result(self, halt: Event) -> Result:
        options = self._options
        with running_alongside(options, halt) as rings, ExitStack() as closing:
            setting = Setting(options.folder, rings, options.objects, halt)
            nodes = graph.build(syntax.joined(options.pipeline), setting, options.output)
            graph.open_sources(nodes, setting, closing)
            record = Record([node.label for node in nodes])
            for stage in cut(nodes):
                self._run(stage, setting, record)
        attributes = record.attributes() | setting.attributes
        if lost := attributes["lost_frames"]:
            warn(f"{lost:,} frames were lost: they found the ring full")
        return Result("stream", setting.datasets | record.datasets(), dict(UNITS), attributes)

    def _run(self, stage: Stage, setting: Setting, record: Record) -> None:
        lanes, batch = share_out(stage, self._preferences, self._options.batch)
        widest = max(step.layout.nbytes for step in stage.steps)
        require_memory(2 * len(lanes) * batch * widest, f"a batch of {batch} in each lane")
        flow = Flow(stage, setting, record)

        def opened(rank: int, lane: int) -> Worker:
            if rank == 0:
                return open_worker(self._device, stage.steps, batch, direct)
            return RemoteWorker(self._exchange, (rank, lane), stage.steps, batch)

        def attend() -> None:
            self._exchange.attend()
            if stage.length and flow.delivered:
                self._progress(flow.delivered / stage.length)

        with ExitStack() as pins:
            direct = [
                step
                for step, feed in stage.feeds.items()
                if feed.buffers is not None
                and pins.enter_context(self._device.pinning(feed.buffers))
            ]
            flow.run([(rank, partial(opened, rank, lane)) for rank, lane in lanes], attend)
        # A signal is the proper end of a live stream, whose averages are then still written.
        if stage.length is not None and flow.delivered < stage.length:
            raise Interrupted(f"stopped after {flow.delivered:,} of {stage.length:,} frames")

        reductions = [step for step in stage.steps if step.role == "reduction"]
        for step, sums in zip(reductions, zip(*flow.sums, strict=True), strict=True):
            if not flow.delivered:
                raise DistpairsError(f"{step.label}: no frame came")
            assert step.held and isinstance(step.task, Reduction)
            step.held.frame = step.task.finish(sum(sums[1:], sums[0]), flow.delivered)
