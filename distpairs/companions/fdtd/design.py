"""The build options of the FPGA design, kernels/companions/fdtd/chain.cl."""

from typing import Self

from pydantic import Field, model_validator

from distpairs.backends.fpga.design import Design, Footprint
from distpairs.base.errors import InputError
from distpairs.base.options import Count
from distpairs.companions.ranges import share

FLOAT_PRODUCT = 2  # multipliers of 18 × 18 bits; a hardened adder comes with them


class YeeChain(Design):
    name, path = "fdtd", "companions/fdtd/chain.cl"

    depth: Count = Field(12, ge=1, le=64, description="stages, each of them one time step")
    width: Count = Field(512, ge=64, le=8192, description="cells of a row on chip")
    taps: Count = Field(64, ge=1, le=64, description="the most sources and probes together")
    absorbing: bool = Field(True, description="take absorbing layers")

    @model_validator(mode="after")
    def _strips_finish_cells(self) -> Self:
        if self.width < 4 * self.depth:
            raise InputError(f"a depth of {self.depth} needs a width of {4 * self.depth} or more")
        return self

    def kernels(self) -> list[str]:
        return ["read", "chain", "write"]

    def defines(self) -> dict[str, int]:
        return super().defines() | {"STAGE_ROOM": 1 << (self.depth - 1).bit_length()}

    def footprint(self) -> Footprint:
        words, operations = (13, 20) if self.absorbing else (8, 13)
        stage_bits = 32 * (words * self.width + 2 * self.taps)
        return Footprint(self.depth * stage_bits, self.depth * operations * FLOAT_PRODUCT)

    def objection(self, absorbing: bool, taps: int) -> str | None:
        if absorbing and not self.absorbing:
            return "was built with --no-absorbing, and the job has absorbing layers"
        if taps > self.taps:
            return f"was built with --taps {self.taps}, and the job has {taps} sources and probes"
        return None

    def strips(self, pitch: int) -> list[tuple[range, range]]:
        """The columns that each strip finishes, and those that it streams to do so."""
        count = 1 if pitch <= self.width else -(-pitch // (self.width - 2 * self.depth))
        owns = [share(range(pitch), strip, count) for strip in range(count)]
        return [
            (own, range(pitch)[max(own.start - self.depth, 0) : own.stop + self.depth])
            for own in owns
        ]
