"""Gives each rank one device, and its share of the node's cores."""

from collections import Counter
from dataclasses import dataclass, field

from distpairs.base.errors import InputError


@dataclass(frozen=True)
class DeviceInfo:
    kind: str  # cpu, cuda, opencl or fpga
    index: int  # among those of its kind that this process sees
    name: str
    identity: str  # the same for every process of a node that sees this device
    by_default: bool = True  # False for what is used only when asked for, such as an emulator
    lacks: tuple[str, ...] = ()  # what pair jobs need, and it has not

    def __str__(self) -> str:
        return f"{self.kind}:{self.index} ({self.name})"


@dataclass(frozen=True)
class Offer:
    """What one rank sees."""

    host: str
    cores: frozenset[int]
    devices: list[DeviceInfo]
    absent: dict[str, str] = field(default_factory=dict)  # why a kind has no device

    def of_kind(self, kind: str) -> list[DeviceInfo]:
        return [info for info in self.devices if info.kind == kind]


def share_out(offers: list[Offer], kinds: list[str] | None) -> list[DeviceInfo]:
    """Every kind named gets a rank, then every accelerator; the other ranks take the CPU."""
    chosen: dict[int, DeviceInfo] = {}
    drivers: Counter[tuple[str, str]] = Counter()

    def accelerators(rank: int, wanted: list[str]) -> list[DeviceInfo]:
        usable = [
            info
            for info in offers[rank].devices
            if info.kind != "cpu" and info.kind in wanted and (kinds or info.by_default)
        ]
        # Stand-ins, such as an emulator, serve only where there is nothing better of their kind.
        real = {info.kind for info in usable if info.by_default}
        usable = [info for info in usable if info.by_default or info.kind not in real]
        return sorted(usable, key=lambda info: load(rank, info))

    def load(rank: int, info: DeviceInfo) -> int:
        return drivers[offers[rank].host, info.identity]

    def take(rank: int, info: DeviceInfo) -> None:
        chosen[rank] = info
        drivers[offers[rank].host, info.identity] += 1

    def unbound() -> list[int]:
        return [rank for rank in range(len(offers)) if rank not in chosen]

    named = [kind for kind in kinds or [] if kind != "cpu"]
    for kind in sorted(named, key=lambda kind: sum(bool(o.of_kind(kind)) for o in offers)):
        able = [rank for rank in unbound() if offers[rank].of_kind(kind)]
        if not able:
            raise _undriven(kind, offers, kinds)
        take(able[0], accelerators(able[0], [kind])[0])
    if kinds and "cpu" in kinds and not unbound():
        raise _undriven("cpu", offers, kinds)

    allowed = kinds or list({info.kind for offer in offers for info in offer.devices})
    for rank in unbound():
        options = accelerators(rank, allowed)
        is_last = len(chosen) == len(offers) - 1
        owed_to_cpu = is_last and "cpu" in (kinds or [])
        owed_to_cpu = owed_to_cpu and all(info.kind != "cpu" for info in chosen.values())
        if options and not owed_to_cpu and (not load(rank, options[0]) or "cpu" not in allowed):
            take(rank, options[0])
        elif "cpu" in allowed:
            take(rank, offers[rank].of_kind("cpu")[0])
        else:
            raise InputError(
                f"rank {rank} on {offers[rank].host} has no {' or '.join(allowed)} device; "
                "add cpu to the devices"
            )
    return [chosen[rank] for rank in range(len(offers))]


def follow(
    offers: list[Offer], entries: list[tuple[str, int]], kinds: list[str] | None
) -> list[DeviceInfo]:
    """The devices of an explicit binding."""
    if kinds and set(kinds) != {kind for kind, _ in entries}:
        raise InputError(f"bind must use just the kinds that devices names: {', '.join(kinds)}")
    chosen = []
    for rank, (offer, (kind, index)) in enumerate(zip(offers, entries, strict=True)):
        seen = offer.of_kind(kind)
        if index >= len(seen):
            reason = offer.absent.get(kind, f"it sees {len(seen)} of that kind")
            raise InputError(f"rank {rank} on {offer.host} has no {kind}:{index}: {reason}")
        chosen.append(seen[index])
    return chosen


def share_cores(offers: list[Offer], chosen: list[DeviceInfo]) -> list[int]:
    """Each rank's threads: one core feeds each accelerator, and CPU ranks split the rest."""
    left: dict[str, set[int]] = {offer.host: set() for offer in offers}
    wanted: Counter[tuple[str, int]] = Counter()
    for offer, info in zip(offers, chosen, strict=True):
        left[offer.host] |= offer.cores
        wanted.update((offer.host, core) for core in offer.cores if info.kind == "cpu")
    for offer, info in zip(offers, chosen, strict=True):
        if info.kind != "cpu" and (free := offer.cores & left[offer.host]):
            left[offer.host].remove(min(free, key=lambda core: wanted[offer.host, core]))

    threads = [0 if info.kind == "cpu" else 1 for info in chosen]
    cpu_ranks: dict[str, list[int]] = {}
    for rank, offer in enumerate(offers):
        if not threads[rank]:
            cpu_ranks.setdefault(offer.host, []).append(rank)
    for host, ranks in cpu_ranks.items():
        for core in sorted(left[host], key=lambda core: wanted[host, core]):
            if able := [rank for rank in ranks if core in offers[rank].cores]:
                threads[min(able, key=threads.__getitem__)] += 1
    return [max(count, 1) for count in threads]


def _undriven(kind: str, offers: list[Offer], kinds: list[str] | None) -> InputError:
    if not any(offer.of_kind(kind) for offer in offers):
        return InputError(f"no {kind} device was found: {offers[0].absent.get(kind, 'none seen')}")
    return InputError(
        f"no rank is left to drive {kind}: a rank drives one device, so {','.join(kinds or [])} "
        f"needs at least {len(kinds or [])} ranks that see them (mpiexec -n {len(kinds or [])} …)"
    )
