"""The shards of indexes that no rank holds whole: those that a rank owns, and its cache of any."""

from collections import OrderedDict, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, InvalidStateError, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from distpairs.backends.device import Accelerator, Device
from distpairs.mpi.messages import Messenger
from distpairs.mpi.world import World
from distpairs.pairs.index import Shard, Sizes

# How long a request, and its reply, may lie unread.
REQUEST_WAIT, REPLY_WAIT = 0.005, 0.0005


class Address(NamedTuple):
    key: int  # of its index
    number: int
    owner: int
    nbytes: int
    domains: tuple[int, ...] = ()  # of a part of a shard, whose `nbytes` is then an estimate


@dataclass(frozen=True)
class _Wanted:
    """From a rank's fetching thread to its main one."""

    address: Address
    reply: Future[Shard]


@dataclass(frozen=True)
class _Request:
    address: Address
    rank: int


@dataclass(frozen=True)
class _Reply:
    shard: tuple[Sizes, np.ndarray] | None  # None if its query is over
    owner: int


class Store:
    """`post` takes a message from any thread to the main one, which passes all to `attend`."""

    def __init__(self, world: World, messenger: Messenger, post: Callable[[Any], None]) -> None:
        self.rank, self.ranks, self._messenger, self._post = world.rank, world.size, messenger, post
        self.owned: dict[tuple[int, int], Shard] = {}  # by key and number
        self.cached: OrderedDict[Address, Shard] = OrderedDict()  # the last used comes last
        self._awaited: dict[int, deque[Future[Shard]]] = {}  # by owner, who replies in order

    @property
    def longest_wait(self) -> float:
        """For which the main thread may leave messages unread."""
        return REPLY_WAIT if self.awaits_any() else REQUEST_WAIT if self.owned else np.inf

    def awaits_any(self, but: frozenset[int] = frozenset()) -> bool:
        return any(replies for owner, replies in self._awaited.items() if owner not in but)

    def fetch(self, address: Address) -> Future[Shard]:
        reply: Future[Shard] = Future()
        if address.owner == self.rank:
            reply.set_result(self._own(address))
        else:
            self._post(_Wanted(address, reply))
        return reply

    def attend(self, message: Any) -> bool:
        """Returns whether the message was for the store."""
        match message:
            case _Wanted(address, reply):
                if reply.set_running_or_notify_cancel():
                    self._awaited.setdefault(address.owner, deque()).append(reply)
                    self._messenger.send(address.owner, _Request(address, self.rank))
            case _Request(address, rank):
                own = self._own(address) if address[:2] in self.owned else None
                self._messenger.send(
                    rank, _Reply((own.sizes, own.buffer) if own else None, self.rank)
                )
            case _Reply(shard, owner):
                reply = self._awaited[owner].popleft()
                if shard:
                    reply.set_result(Shard(*shard))
                else:
                    reply.set_exception(CancelledError())
            case _:
                return False
        return True

    def drop(self, kept: frozenset[int]) -> None:
        """All but the shards of these indexes."""
        if self.owned or self.cached:
            self.owned = {at: shard for at, shard in self.owned.items() if at[0] in kept}
            cached = list(self.cached.items())  # at once, since another thread may change it
            self.cached = OrderedDict((at, shard) for at, shard in cached if at.key in kept)

    def _own(self, address: Address) -> Shard:
        shard = self.owned[address[:2]]
        return shard.of_domains(address.domains) if address.domains else shard


class Cache:
    """One count's use of a store, from one thread. An accelerator's cache is in its own memory."""

    def __init__(self, store: Store, device: Device, budget: float) -> None:
        self._store, self._cached, self._device, self.budget = store, store.cached, device, budget
        self._uses: deque[tuple[list[Address], Future[None]]] = deque()
        self._cancelled: Future[None] = Future()
        self.fetched_bytes = 0

    def take(self, addresses: list[Address], until: Future[None]) -> list[Shard]:
        """The shards, once there is room. They stay until that future is done."""
        self._uses.append((addresses, until))
        for address in addresses:
            if address not in self._cached:
                self._make_room(self._cost(address))
                self._cached[address] = self._device.keep(self._result(self._store.fetch(address)))
                self.fetched_bytes += address.nbytes * (address.owner != self._store.rank)
            self._cached.move_to_end(address)
        return [self._cached[address] for address in addresses]

    def has(self, address: Address) -> bool:
        return address in self._cached or not self._cost(address)

    def cancel(self) -> None:
        """From any thread."""
        with suppress(InvalidStateError):
            self._cancelled.set_result(None)

    def _cost(self, address: Address) -> int:
        is_copy = address.owner != self._store.rank or isinstance(self._device, Accelerator)
        return address.nbytes * is_copy

    def _make_room(self, nbytes: int) -> None:
        while nbytes and nbytes + sum(map(self._cost, self._cached)) > self.budget:
            while self._uses[0][1].done():
                self._uses.popleft()
            in_use = {address for addresses, _ in self._uses for address in addresses}
            if spare := [at for at in self._cached if at not in in_use and self._cost(at)]:
                del self._cached[spare[0]]
            elif len(self._uses) > 1:
                self._result(self._uses[0][1])
            else:
                return  # no budget can be less than the two shards of a tile

    def _result(self, future: Future) -> Any:
        wait([future, self._cancelled], return_when=FIRST_COMPLETED)
        if self._cancelled.done():
            future.cancel()
            raise CancelledError
        return future.result()
