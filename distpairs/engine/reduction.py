"""How the ranks' sums reach rank 0. Plain code, as the scheduler is.

A rank keeps its sums until it is asked for them. Rank 0 asks its children in a tree, each of which
first asks its own, and adds theirs to its sums. So no rank hands anything to one that has frozen.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from threading import Lock
from typing import Any

from distpairs.engine.ledger import Partial
from distpairs.engine.messages import Branch, Collect, Handed, Recall
from distpairs.engine.record import Usage
from distpairs.engine.scheduler import Scheduler
from distpairs.engine.units import UnitSet
from distpairs.pairs.channels import SparseSums
from distpairs.pairs.kernel import PairKernel

# A rank has two partials on their way to it, or as many small ones as make these bytes.
ARRIVING_BYTES = 1 << 24
FEWEST_JOINED, MOST_JOINED = 4, 16  # branches that make one of the next level
PAGES_A_RANK = 32  # of sums, that it touches beyond its own share of them
# With so much dealt, sums are collected once, so that the end waits only for the rest. That pays
# if a rank has so many bytes of them that it is done with most by then.
EARLY_SHARE, EARLY_BYTES_A_RANK = 0.7, 1 << 22
# A rank's main thread answers even while it counts. The network is taken for a slow one.
ANSWER_SECONDS, SLOW_BYTES_A_SECOND = 1.0, 100e6


def node_bytes(kernel: PairKernel, ranks: int, node_ranks: int, blocks: int = 1) -> float:
    """Of the sums on rank 0's node: the ledger's and a checkpoint's, and the pages that each of its
    devices and workers has."""
    whole = blocks * kernel.sums_nbytes
    return 2 * whole + 2 * node_ranks * min(
        whole / ranks + PAGES_A_RANK * kernel.page_nbytes, whole
    )


def tree_of(nodes: Sequence[Sequence[int]], joined: int) -> Branch:
    """Of each node's ranks, and then of the nodes. The first rank is the root."""

    def join(branches: list[Branch]) -> Branch:
        while len(branches) > 1:
            groups = (branches[k : k + joined] for k in range(0, len(branches), joined))
            branches = [Branch(first.rank, (*first.children, *rest)) for first, *rest in groups]
        return branches[0]

    return join([join([Branch(rank) for rank in node]) for node in nodes])


class Gathering:
    """One rank's asking of its children. Those with children of their own begin on them at once."""

    def __init__(self, order: Collect) -> None:
        self.order = order
        self._unwarned = [child for child in order.branch.children if child.children]
        self.unasked = deque(order.branch.children)
        self.asked: dict[int, Branch] = {}

    @property
    def is_done(self) -> bool:
        return not (self.unasked or self.asked)

    def orders(self, in_hand: int = 0) -> Iterator[tuple[int, Collect]]:
        """Partials that are `in_hand` have come, but still take memory."""
        order, unwarned, self._unwarned = self.order, self._unwarned, []
        while self.unasked and len(self.asked) + in_hand < order.at_once:
            child = self.unasked.popleft()
            self.asked[child.rank] = child
            yield child.rank, replace(order, branch=child, parent=order.branch.rank)
        for child in unwarned:
            if child.rank not in self.asked:
                yield child.rank, replace(order, branch=child, parent=None)


class Keeper:
    """A worker's side, for one query. It keeps the sums of the ranges that it has counted.

    `keep` is for the counting thread, and the rest for the main one.
    """

    def __init__(
        self,
        rank: int,
        serial: int,
        send: Callable[[int, Any], None],
        usage: Callable[[], Usage] = Usage,
    ) -> None:
        self._rank, self._serial, self._send, self._usage = rank, serial, send, usage
        self._partial, self._lock = Partial(), Lock()
        self._gathering: Gathering | None = None
        self._parent: int | None = None  # that waits for the sums
        self.recalls = 0  # a range that was dealt before the last of them is abandoned

    @property
    def is_gathering(self) -> bool:
        return self._gathering is not None and not self._gathering.is_done

    def keep(self, units: range, sums: SparseSums, recalls: int) -> None:
        with self._lock:
            if recalls == self.recalls:
                self._partial.add(Partial({self._rank: [units]}, sums))

    def take(self, recalled: bool = False) -> Handed:
        with self._lock:
            partial, self._partial = self._partial, Partial()
            self.recalls += recalled
        partial.usages[self._rank] = self._usage()
        return Handed(self._rank, self._serial, partial, recalled)

    def drop(self) -> None:
        """The query is over."""
        with self._lock:
            self._partial, self.recalls = Partial(), self.recalls + 1
        self._gathering = self._parent = None

    def attend(self, message: Collect | Recall | Handed) -> None:
        if message.serial != self._serial:
            return
        match message:
            case Recall(alone=alone):
                self._send(0, self.take(recalled=True))
                if alone:
                    self._gathering = self._parent = None
            case Collect():
                if not self._gathering or self._gathering.order.number != message.number:
                    self._gathering = Gathering(message)
                self._parent = message.parent
            case Handed() if self._gathering and self._gathering.asked.pop(message.rank, None):
                with self._lock:
                    self._partial.add(message.partial)
            case Handed():  # it may be written off by now, and would spoil all that it joined
                self._send(0, message)
        for rank, order in self._gathering.orders() if self._gathering else ():
            self._send(rank, order)
        if self._parent is not None and not self.is_gathering:
            self._send(self._parent, self.take())
            self._parent = None


class Collector:
    """Rank 0's side, for one query. `hosts` names each rank's node."""

    def __init__(
        self, scheduler: Scheduler, hosts: Sequence[Hashable], table_bytes: int, serial: int
    ) -> None:
        self._scheduler, self._hosts, self._serial = scheduler, hosts, serial
        self._at_once = max(ARRIVING_BYTES // table_bytes, 2)
        self._joined = min(max(self._at_once, FEWEST_JOINED), MOST_JOINED)
        self._transfer_seconds = table_bytes / SLOW_BYTES_A_SECOND
        self._gathering: Gathering | None = None
        self._due: dict[int, UnitSet] = {}  # what the ranks had finished when the collection began
        self._asked: dict[int, float] = {}  # by when each child should have answered
        self._recalled: dict[int, float] = {}  # the same
        self._passed_over: set[int] = set()  # children, whose own are asked in their place
        self._next_recall = 0.0
        self._collects_early = table_bytes > EARLY_BYTES_A_RANK * len(hosts)
        self.collections = 0  # that have ended

    @property
    def is_collecting(self) -> bool:
        return self._gathering is not None

    @property
    def _awaits_recalled(self) -> bool:
        return bool(self._recalled or self._scheduler.recalls)

    def collect(self, now: float) -> None:
        """Begin to collect all that is counted, unless that is under way."""
        if self._gathering:
            return
        holdings, ranks = self._scheduler.holdings, len(self._hosts)
        self._due = {rank: units for rank, h in holdings.items() if (units := h.finished)}
        nodes: dict[Hashable, list[int]] = {self._hosts[0]: [0]}
        doubtful: list[Branch] = []  # which may have frozen, and must hold up no other rank
        for rank in sorted(self._due.keys() - {0}):
            if (holding := holdings[rank]).recalled:
                continue
            if holding.overdue_seconds(now) > holding.grace_seconds(ranks):
                doubtful.append(Branch(rank))
            else:
                nodes.setdefault(self._hosts[rank], []).append(rank)
        root = Branch(0, (*tree_of(list(nodes.values()), self._joined).children, *doubtful))
        self._gathering = Gathering(Collect(self._serial, self.collections, root, self._at_once))

    def settle(self, handed: Handed) -> bool:
        """Returns whether its partial is for the ledger."""
        welcome = self._scheduler.settle(handed.partial.ranges)
        for rank in self._due.keys() & handed.partial.ranges.keys():
            for units in handed.partial.ranges[rank]:
                self._due[rank].remove(units)  # or it would lose them, if it were dealt them again
        if handed.recalled:
            self._recalled.pop(handed.rank, None)
            self._scheduler.answered(handed.rank)
        elif self._gathering:
            self._gathering.asked.pop(handed.rank, None)
            self._asked.pop(handed.rank, None)
        return welcome

    def orders(self, now: float, in_hand: int = 0) -> Iterator[tuple[int, Collect | Recall]]:
        """Call it after every other method. `in_hand` are the partials that wait to be added."""
        scheduler = self._scheduler
        # The late may be many, and are recalled no faster than their sums can come.
        while scheduler.recalls and (
            len(self._recalled) < self._at_once or now > self._next_recall
        ):
            self._next_recall = now + self._transfer_seconds / 4
            patience = scheduler.holdings[rank := scheduler.recalls.popleft()].patience
            self._recalled[rank] = now + patience * ANSWER_SECONDS + self._transfer_seconds
            yield rank, Recall(self._serial, alone=rank in self._passed_over)
            self._passed_over.discard(rank)
        if scheduler.is_counted and not self._awaits_recalled:
            self.collect(now)
        if not self._gathering:
            return
        for rank, order in self._gathering.orders(in_hand):
            if order.parent is not None:
                seconds = ANSWER_SECONDS + self._transfer_seconds
                self._asked[rank] = now + seconds * (1 + math.log2(len(ranks_in(order.branch))))
            yield rank, order
        if self._gathering.is_done and not self._awaits_recalled:
            for rank, units in self._due.items():  # a rank may have frozen with others' sums
                scheduler.write_off(rank, units)
            self._gathering, self.collections = None, self.collections + 1

    def review(self, now: float) -> None:
        """Call it when no message waits, since it looks for silent ranks."""
        scheduler = self._scheduler
        if self._collects_early and scheduler.free_share < 1 - EARLY_SHARE:
            self._collects_early = False
            self.collect(now)
        for child in [rank for rank, deadline in self._asked.items() if now > deadline]:
            assert self._gathering is not None
            del self._asked[child]
            # Either it has frozen, or it waits for one that has.
            self._gathering.unasked.extend(self._gathering.asked.pop(child).children)
            self._passed_over.add(child)
            scheduler.recall(child)
        for rank in [rank for rank, deadline in self._recalled.items() if now > deadline]:
            del self._recalled[rank]
            scheduler.write_off(rank, scheduler.holdings[rank].units)


def ranks_in(branch: Branch) -> list[int]:
    return [branch.rank, *chain.from_iterable(map(ranks_in, branch.children))]
