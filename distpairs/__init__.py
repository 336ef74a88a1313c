"""Exact pair-distance histograms on CPUs, GPUs and MPI ranks."""

from importlib import import_module
from typing import Any

# Public names load on first use, so that `distpairs --help` does not wait for NumPy.
_HOMES = {
    "count_pairs": "count.api",
    "PairCounts": "count.api",
    "scatter": "scattering.job",
    "fit": "scattering.fitting",
    "Atoms": "scattering.atoms",
    "wtheta": "clustering.api",
    "xi": "clustering.api",
    "stream": "companions.stream.job",
    "RingReader": "companions.stream.ring_reader",
    "RingWriter": "companions.stream.ring_writer",
    "fdtd": "companions.fdtd.job",
    "smear": "companions.smearing.job",
    "Result": "jobs.result",
    "read_result": "jobs.result",
    "DistpairsError": "base.errors",
    "DistpairsWarning": "base.errors",
    "InputError": "base.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
