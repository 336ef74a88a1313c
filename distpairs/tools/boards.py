"""An FPGA board, as a small TOML file describes it."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, TypeVar

from pydantic import Field

from distpairs.backends.fpga.design import Design
from distpairs.base.errors import InputError
from distpairs.base.kernels import shipped
from distpairs.base.options import Options
from distpairs.io.job_files import read_job_file
from distpairs.io.paths import expand_home

D = TypeVar("D", bound=Design)

USABLE = 0.8  # of a chip: the board's own circuits take some, and a full chip cannot be routed


DESIGNS = {
    "distances": "distpairs.backends.fpga.pair_designs:Distances",
    "angles": "distpairs.backends.fpga.pair_designs:Angles",
    "fdtd": "distpairs.companions.fdtd.fpga:YeeChain",
    "smear": "distpairs.companions.smearing.fpga:ApeChain",
}


class PublishedRun(Options):
    """A time that others measured on this board, with a design of their own."""

    job: str
    design: str
    pairs: float
    lanes: int  # units × unroll
    seconds: float
    predicted_seconds: float | None = None  # by the authors
    bytes_a_pair: float = 0  # read from the board's memory
    bytes_in: float = 0
    bytes_out: float = 0


class Board(Options):
    name: str
    vendor: Literal["intel", "xilinx"] | None = None  # None if no OpenCL compiler serves it
    platform: str | None = Field(None, pattern=r"^[\w/][\w./:+-]*$")
    flags: list[str] = Field(default_factory=list)  # more for aoc, or for v++ --link

    clock_mhz: float = Field(gt=0)
    ii: float = Field(2, ge=1)  # cycles between two updates of one counter
    float_ii: float = Field(12, ge=1)  # and of one float64 sum
    on_chip_mbit: float = Field(gt=0)
    multipliers: int = Field(gt=0)
    memory_gb_s: float = Field(gt=0)
    link_gb_s: float = Field(gt=0)
    link_efficiency_in: float = Field(0.7, gt=0, le=1)
    link_efficiency_out: float = Field(0.7, gt=0, le=1)

    designs: dict[str, dict[str, Any]] = Field(default_factory=dict)
    published: list[PublishedRun] = Field(default_factory=list)

    def design(self, kind: type[D], **changes: Any) -> D:
        """This board's build of a design."""
        return kind.parse(self.designs.get(kind.name, {}), overrides=changes)

    def usage(self, design: Design) -> dict[str, float]:
        """The share of each resource that a build takes."""
        footprint = design.footprint()
        return {
            "on-chip memory": footprint.on_chip_bits / (1e6 * self.on_chip_mbit),
            "multipliers": footprint.multipliers / self.multipliers,
        }

    def holds(self, design: Design) -> bool:
        return max(self.usage(design).values()) <= USABLE


def shipped_boards() -> dict[str, Path]:
    return {path.stem: path for path in sorted((shipped("configs") / "boards").glob("*.toml"))}


def read_board(name_or_file: str) -> Board:
    path = shipped_boards().get(name_or_file.lower(), expand_home(name_or_file))
    if not path.is_file():
        boards = ", ".join(shipped_boards())
        raise InputError(f"{name_or_file!r} is no board file, and none of {boards}")
    kind, values = read_job_file(path)
    if kind != "board":
        raise InputError(f'{path} is a {kind} job; a board file starts with kind = "board"')
    try:
        board = Board.parse(values)
        for name, options in board.designs.items():
            design_named(name).parse(options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return board.model_copy(update={"designs": {k.lower(): v for k, v in board.designs.items()}})


def design_named(name: str) -> type[Design]:
    if name.lower() not in DESIGNS:
        raise InputError(f"the designs are {', '.join(DESIGNS)}, not {name!r}")
    return resolve_name(DESIGNS[name.lower()])
