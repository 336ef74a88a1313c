"""The cores and the memory that this process may use."""

import os
from pathlib import Path

from distpairs.base.errors import InputError


def host_memory() -> int:
    """The node's memory, or the lower limit that Slurm or a container has set, in bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    membership = Path("/proc/self/cgroup")
    if membership.exists():
        group = Path(membership.read_text().splitlines()[-1].split(":", 2)[2])
        for folder in (group, *group.parents):
            limit = Path(f"/sys/fs/cgroup{folder}/memory.max")
            if os.access(limit, os.R_OK) and (text := limit.read_text().strip()).isdigit():
                limits.append(int(text))
    return min(limits)


def require_memory(nbytes: float, purpose: str) -> None:
    """Refuse what cannot fit, before the system kills it halfway."""
    if nbytes > 1e8 and nbytes > (there_is := host_memory()):
        raise InputError(
            f"{purpose} needs about {nbytes / 1e9:,.1f} GB of memory, "
            f"and there are {there_is / 1e9:,.1f} GB"
        )


def usable_cores() -> frozenset[int]:
    """The affinity mask, which is how launchers and Slurm give out cores."""
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))
