"""Sees one plan through on rank 0: it sends the dealer's runs, and enters the reports."""

import time
from collections.abc import Callable
from typing import Any

from distpairs.counting import messages
from distpairs.counting.crew import Crew
from distpairs.errors import DeviceError, InputError, Interrupted
from distpairs.ranks.dealing import Dealer
from distpairs.ranks.ledger import Ledger, Report
from distpairs.ranks.runs import Costs

TICK_SECONDS = 0.05


class Foreman:
    def __init__(self, crew: Crew, ledger: Ledger, costs: Costs) -> None:
        self._crew, self._record, self._ledger, self._costs = crew, crew.record, ledger, costs
        self._dealer = Dealer(costs, ledger.missing, crew.size)
        self._loading = set(crew.working)
        self._total = costs.of([range(ledger.numbering.tile_count)])
        self._left = costs.of(ledger.missing)
        self._reducing = 0.0

    @property
    def done(self) -> float:
        """The share of the work that is in the ledger."""
        return min(max(1 - self._left / self._total, 0.0), 1.0)

    def wait_for_devices(self) -> None:
        """All must take the plan. Those still busy with an earlier one join when they can."""
        if not self._crew.working:
            raise DeviceError("every device has failed")
        while self._loading:
            self._handle(self._listen())

    def count(self, tick: Callable[[], None]) -> None:
        """Deal until the ledger is complete, calling `tick` now and then."""
        record, dealer = self._record, self._dealer
        start = next_tick = record.now()
        try:
            while self._ledger.missing:
                if record.now() >= next_tick:
                    next_tick = record.now() + TICK_SECONDS
                    tick()
                if (message := self._listen(nap=None)) is None:
                    dealer.review(record.now())
                    self._deal()
                    message = self._listen(dealer.nap)
                self._handle(message)
                self._deal()
        finally:
            record.add_phase("count", record.now() - start - self._reducing)
            record.add_phase("reduce", self._reducing)
            self._crew.rates |= {r: h.rate for r, h in dealer.hands.items() if not h.guessed}

    def _deal(self) -> None:
        for rank, run in self._dealer.deal(self._record.now()):
            self._crew.tell(rank, run)

    def _listen(self, nap: float | None = 0.0) -> Any | None:
        if self._crew.station.stop.is_set():
            raise Interrupted("stopped by a signal")
        return self._crew.listen(nap)

    def _handle(self, message: Any) -> None:
        crew = self._crew
        if not isinstance(message, messages.Answer) or message.plan != crew.station.plan:
            return
        if (rank := message.rank) not in crew.working:
            return
        self._loading.discard(rank)
        match message:
            case messages.Loaded(guessed_rate=rate):
                self._dealer.join(rank, crew.rates.get(rank, rate), rank not in crew.rates)
            case messages.Counted(seconds=seconds, report=report, waited=waited):
                self._dealer.finish(rank, seconds, self._record.now())
                self._record.add_run(rank, seconds, waited)
                if report is not None:
                    self._enter(rank, report)
            case messages.Failed(reason=reason, refused=refused):
                # A device that was asked for must work at least once.
                if rank not in self._dealer.hands and (refused or rank not in crew.rates):
                    raise InputError(f"{crew.name(rank)} cannot take this job: {reason}")
                self._retire(rank, reason)

    def _enter(self, rank: int, report: Report) -> None:
        start = time.perf_counter()
        try:
            pairs = self._ledger.enter(report) if self._dealer.welcomes_report(rank) else None
        except DeviceError as error:
            return self._retire(rank, str(error))
        self._dealer.settle(rank, entered=pairs is not None)
        if pairs is not None:
            self._record.add_pairs(rank, pairs)
            self._left -= self._costs.of(report.runs)
        self._reducing += time.perf_counter() - start
        return None

    def _retire(self, rank: int, reason: str) -> None:
        if rank in self._dealer.hands:
            self._dealer.retire(rank)
        self._crew.retire(rank, reason)
