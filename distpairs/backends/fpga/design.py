"""The base of every FPGA design's build options.

A design is a file under kernels/, written with kernels/dialect/fpga.h, and a subclass of `Design`
with a line in tools/boards.py. Its fields are the flags of `distpairs fpga build NAME`, the keys of
a board file's `[designs.NAME]`, and, in capitals, the source's defines.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

from distpairs.backends.fpga.binaries import BINARIES_VARIABLE, DesignSource, Vendor
from distpairs.base.errors import InputError
from distpairs.base.options import Options

if TYPE_CHECKING:
    from pathlib import Path

    from distpairs.backends.fpga.device import Fpga, Pipeline


@dataclass(frozen=True)
class Footprint:
    """An estimate of what a build takes of a chip. It leaves out logic and routing."""

    on_chip_bits: int
    multipliers: int  # of about 18 × 18 bits


class Design(Options):
    """Its fields are whole numbers or switches."""

    name: ClassVar[str]
    path: ClassVar[str]  # under kernels/

    def kernels(self) -> list[str]:
        """The names that the source gives to PIPELINE."""
        raise NotImplementedError

    def footprint(self) -> Footprint:
        raise NotImplementedError

    def copies(self) -> int:
        """How many times the source's `EACH_COPY(MACRO)` expands `MACRO(copy)`."""
        return 1

    def defines(self) -> dict[str, int]:
        return {name.upper(): value for name, value in self}

    def source(self, vendor: Vendor) -> DesignSource:
        parts = self.name, self.path, self.defines(), self.kernels(), self.copies()
        return DesignSource.specialised(*parts, vendor)

    def flags(self) -> list[str]:
        """The words of a command line that give these options."""
        words = []
        for name, value in self:
            flag = name.replace("_", "-")
            switch = [f"--{flag}" if value else f"--no-{flag}"]
            words += switch if isinstance(value, bool) else [f"--{flag}", str(value)]
        return words

    @classmethod
    def builds(cls, device: "Fpga") -> list[Self]:
        """Those in the device's binaries. With no binary at all, the emulator has the default."""
        return list(cls._binaries(device)) if device.binaries else [cls()]

    def load(self, device: "Fpga") -> "dict[str, Pipeline]":
        """The kernels of one of `builds`, by name. With no binary, the emulator takes any."""
        binary = self._binaries(device).get(self)
        if device.binaries and binary is None:
            raise self.missing()
        return device.pipelines(self.source(device.vendor), binary)

    @classmethod
    def missing(cls) -> InputError:
        return InputError(
            f"the job needs the {cls.name} design, and {BINARIES_VARIABLE} names no binary of it: "
            f"see `distpairs fpga build {cls.name}`"
        )

    @classmethod
    def _binaries(cls, device: "Fpga") -> "dict[Self, Path]":
        found = {}
        for binary, manifest in device.binaries.items():
            try:
                if manifest.design == cls.name:
                    found[cls.parse(manifest.options)] = binary
            except InputError as error:
                raise InputError(f"the manifest of {binary}: {error}") from None
        return found
