"""Rank 0's loop for one count: it deals ranges, collects sums, and saves checkpoints."""

from distpairs.base.errors import DeviceError, InputError, Interrupted, warn
from distpairs.base.threads import Threads
from distpairs.engine import messages
from distpairs.engine.checkpoint import Checkpoint
from distpairs.engine.ledger import Ledger
from distpairs.engine.record import Progress
from distpairs.engine.reduction import Collector
from distpairs.engine.roster import SHORTEST_WAIT, Roster
from distpairs.engine.scheduler import Scheduler

TICK_SECONDS = 0.05


class Dealer:
    """`rates` are those measured on earlier counts, and it brings them up to date."""

    def __init__(
        self,
        roster: Roster,
        ledger: Ledger,
        rates: dict[int, float],
        progress: Progress,
        checkpoint: Checkpoint | None,
        threads: Threads,
    ) -> None:
        self.ledger, self._work, self._costs = ledger, ledger.work, ledger.work.costs()
        self._roster, self._record, self._rates = roster, roster.record, rates
        self._progress, self._checkpoint, self._threads = progress, checkpoint, threads
        self._scheduler = Scheduler(self._costs, ledger.missing, roster.size, self._work.homes)
        hosts = [rank.host for rank in self._record.ranks]
        nbytes, serial = ledger.sums.buffer.nbytes, roster.worker.serial
        self._collector = Collector(self._scheduler, hosts, nbytes, serial)
        self._saves_after: int | None = None  # so many collections

    @property
    def done(self) -> float:
        """The share of the work that is in the ledger."""
        return self._costs.share_done(self.ledger.missing)

    def complete(self) -> None:
        roster, holdings = self._roster, self._scheduler.holdings
        if not roster.working:
            raise DeviceError("every device has failed")
        with self._record.phase("broadcast" if roster.size > 1 else "compile"):
            roster.tell_all(messages.Load(self._work.opener()))
        with self._record.phase("compile"):
            # All must take the work. Those that are behind join when they can.
            for message in roster.await_all(lambda: roster.working - roster.behind - {*holdings}):
                self._watch()
                self._handle(message)
        try:
            self._count()
        except (Interrupted, DeviceError):
            if self._checkpoint:
                self._collect_what_is_counted()
            raise
        finally:
            self._rates |= {rank: held.rate for rank, held in holdings.items() if not held.guessed}
            roster.behind |= {rank for rank, held in holdings.items() if held.queued or held.late}
        self._progress(1.0)

    def _count(self) -> None:
        """What follows the last range is the phase `reduce`."""
        record, scheduler = self._record, self._scheduler
        start = counted = next_tick = record.now()
        try:
            while self.ledger.missing:
                self._roster.require_no_signal()
                if record.now() >= next_tick:
                    next_tick = record.now() + TICK_SECONDS
                    self._progress(scheduler.done)
                    self._watch()
                self._keep_checkpoint()
                was_counting = not scheduler.is_counted
                self._turn(dealing=True)
                counted = record.now() if was_counting else counted
            self.ledger.wait()
        finally:
            record.add_phase("count", counted - start)
            record.add_phase("reduce", record.now() - counted)
            record.add_span(0, "reduce", counted, record.now())

    def _collect_what_is_counted(self) -> None:
        collector, scheduler = self._collector, self._scheduler
        for rank in self._roster.lost & scheduler.holdings.keys():
            scheduler.write_off(rank, scheduler.holdings[rank].units)
        last = collector.collections + collector.is_collecting  # one under way may have missed some
        while collector.collections <= last:
            collector.collect(self._record.now())
            self._turn(dealing=False)

    def _turn(self, dealing: bool) -> None:
        """Handles one message, or waits a little."""
        if (message := self._roster.listen(wait=None)) is None:
            # A rank whose message has not been read yet has only been waiting for rank 0.
            if dealing:
                self._scheduler.review(self._record.now())
            self._collector.review(self._record.now())
            self._give_orders(dealing)
            wait = (
                0.0 if self._collector.is_collecting else max(self._scheduler.wait, SHORTEST_WAIT)
            )
            message = self._roster.listen(wait)
        self._handle(message)
        self._give_orders(dealing)

    def _give_orders(self, dealing: bool) -> None:
        now = self._record.now()
        for rank, units in self._scheduler.deal(now) if dealing else ():
            self._roster.tell(rank, units)
        for rank, order in self._collector.orders(now, self.ledger.backlog):
            self._roster.tell(rank, order)

    def _watch(self) -> None:
        self._roster.require_no_signal()
        if self._work.needs_every_rank:
            self._roster.watch_owners()

    def _keep_checkpoint(self) -> None:
        checkpoint, collector = self._checkpoint, self._collector
        if checkpoint and not self._saves_after and checkpoint.is_due():
            collector.collect(self._record.now())
            self._saves_after = collector.collections + 1
            self._give_orders(dealing=True)
        if checkpoint and self._saves_after and collector.collections >= self._saves_after:
            checkpoint.save(self.ledger, self.done)
            self._saves_after = None

    def _handle(self, message: object) -> None:
        roster, record, scheduler = self._roster, self._record, self._scheduler
        if not isinstance(message, messages.Answer) or message.serial != roster.worker.serial:
            return
        if isinstance(message, messages.Handed):
            self._enter(message)
        if (rank := message.rank) not in roster.working:
            return
        roster.behind.discard(rank)
        match message:
            case messages.Loaded(guessed_rate=rate, usage=usage):
                record.add_usage(rank, usage)
                scheduler.join(rank, self._rates.get(rank, rate), rank not in self._rates)
            case messages.Counted(seconds=seconds, taking=taking, waited=waited):
                scheduler.finish(rank, seconds, taking, record.now())
                record.add_range(rank, seconds, waited)
                record.ranks[rank].fetched_bytes += message.fetched_bytes
                if message.usage:
                    record.add_usage(rank, message.usage)
                if rank == 0:  # whose sums have no way to travel
                    self._enter(roster.worker.keeper.take())
            case messages.Failed(reason=reason, refused=refused):
                # A device that was asked for must work at least once.
                if rank not in scheduler.holdings and (refused or rank not in self._rates):
                    raise InputError(f"{roster.name(rank)} cannot take this job: {reason}")
                if refused:
                    raise InputError(reason)
                self._retire(rank, reason)

    def _enter(self, handed: messages.Handed) -> None:
        partial = handed.partial
        for rank, usage in partial.usages.items():
            self._record.add_usage(rank, usage)
        if self._collector.settle(handed):
            if not self.ledger.enter(partial, self._threads):
                raise DeviceError("the self-check failed: some pairs were counted twice")
            for rank, ranges in partial.ranges.items():
                self._record.add_pairs(rank, sum(map(self._work.pairs_in, ranges)))

    def _retire(self, rank: int, reason: str) -> None:
        roster = self._roster
        if rank in self._scheduler.holdings:
            self._scheduler.recall(rank, failed=True)
        roster.working.remove(rank)
        if not roster.working:
            raise DeviceError(f"{roster.name(rank)} failed, and no other device is left: {reason}")
        warn(f"{roster.name(rank)} failed, so its tiles go to the other ranks: {reason}")
