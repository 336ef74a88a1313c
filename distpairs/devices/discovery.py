"""Finds and opens devices. Each kind is a module with `find()` and `open_device(info, threads)`."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType

from distpairs.devices.base import Absent, Device, DeviceInfo
from distpairs.errors import InputError

KINDS = ("cpu", "cuda", "opencl", "fpga")


def parse_kinds(devices: str) -> list[str]:
    """The kinds in a value of `--devices`."""
    if not isinstance(devices, str):
        raise InputError(f"devices must be text such as 'cpu,cuda', not {devices!r}")
    kinds = list(dict.fromkeys(devices.lower().replace(",", " ").split()))
    if not kinds or not set(kinds) <= set(KINDS):
        raise InputError(f"devices must be one or more of {', '.join(KINDS)}, not {devices!r}")
    return kinds


def search(kinds: Iterable[str] = KINDS) -> tuple[list[DeviceInfo], dict[str, Absent]]:
    """The devices that this process sees, and why it sees none of the other kinds."""
    found, absent = [], {}
    for kind in kinds:
        try:
            found += _module(kind).find()
        except Absent as reason:
            absent[kind] = reason
    return found, absent


def find_all() -> list[DeviceInfo]:
    return search()[0]


def open_device(info: DeviceInfo, threads: int) -> Device:
    return _module(info.kind).open_device(info, threads)


def _module(kind: str) -> ModuleType:
    return import_module(f"distpairs.devices.{kind}")
