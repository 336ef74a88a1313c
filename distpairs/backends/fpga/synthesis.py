"""Turns a design's source into a binary, with the vendor's compiler or the emulator's."""

import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from distpairs.backends.device import Absent
from distpairs.backends.fpga import device as fpga
from distpairs.backends.fpga.binaries import DesignSource, Vendor
from distpairs.backends.opencl import runtime as opencl_runtime
from distpairs.base.errors import DistpairsError, InputError


def vendor_commands(
    source: DesignSource, binary: Path, vendor: Vendor, platform: str, flags: Sequence[str]
) -> list[list[str]]:
    """To run in the binary's folder, where the source has the same name but for `.cl`."""
    stem, output = f"./{binary.stem}", ["-o", f"./{binary.name}"]
    if vendor == "intel":
        return [["aoc", f"-board={platform}", *flags, f"{stem}.cl", *output]]
    target = ["--target", "hw", "--platform", platform]
    objects = {source.full_name(kernel): f"{stem}_{kernel}.xo" for kernel in source.kernels}
    compiles = [
        ["v++", "--compile", *target, "--kernel", kernel, f"{stem}.cl", "-o", file]
        for kernel, file in objects.items()
    ]
    return [*compiles, ["v++", "--link", *target, *flags, *objects.values(), *output]]


def run_commands(commands: Sequence[Sequence[str]], folder: Path) -> None:
    for command in commands:
        print(shlex.join(command), flush=True)
        if status := subprocess.run(command, cwd=folder, check=False).returncode:
            raise DistpairsError(f"{command[0]} failed with status {status}")


def emulator_image(source: DesignSource) -> bytes:
    try:
        device = fpga.emulator()
    except Absent:
        device = None
    if device is None:
        raise InputError(f"there is no emulator: {fpga.INSTALL_EMULATOR}")
    return opencl_runtime.compiled(device, source.text, ()).binaries[0]
