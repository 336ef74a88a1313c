"""What `distpairs predict` says of a board, for any kind of job."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from distpairs.backends.fpga.design import Design
from distpairs.cli.report import print_table
from distpairs.tools.boards import Board
from distpairs.tools.throughput import Candidate, best

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Sweep:
    """A job's predicted times on a board, for builds that differ in one or two options."""

    board: Board
    configured: Design
    candidates: list[Candidate]
    swept: list[str]  # the last runs along the plot's axis
    seconds_here: float
    own_rows: Callable[[Candidate], dict[str, str]]  # of the table, for this kind of job

    def print_builds(self) -> None:
        wanted = self.configured.model_dump()
        shown = {
            "as configured": next(c for c in self.candidates if c.design.model_dump() == wanted)
        }
        if chosen := best(self.candidates):
            shown["best that fits"] = chosen
        columns = list(map(self._column, shown.values()))
        print(f"\n{self.board.name}, {self.configured.name} design: a model, not a measurement")
        print_table([("", *shown), *((key, *(c[key] for c in columns)) for key in columns[0])])

    def print_command(self, board_name: str) -> None:
        if self.board.vendor and (chosen := best(self.candidates)):
            words = ["distpairs", "fpga", "build", chosen.design.name, "--board", board_name]
            print("\n" + shlex.join(words + chosen.design.flags()))

    def table(self) -> dict[str, list[Any]]:
        rows = [
            {option: getattr(each.design, option) for option in self.swept}
            | {"seconds": each.estimate.seconds, "limit": each.estimate.limit, "fits": each.fits}
            | self.board.usage(each.design)
            for each in self.candidates
        ]
        return {key: [row[key] for row in rows] for key in rows[0]}

    def plot(self, figure: "Figure") -> None:
        axes, (*others, along) = figure.subplots(), self.swept

        def draw(line: list[Candidate], form: str, **style: Any) -> None:
            places = [getattr(each.design, along) for each in line]
            axes.plot(places, [each.estimate.seconds for each in line], form, **style)

        lines: dict[str, list[Candidate]] = {}
        for each in self.candidates:
            label = ", ".join(str(getattr(each.design, option)) for option in others)
            lines.setdefault(label or "fits", []).append(each)
        for k, (label, line) in enumerate(lines.items()):
            draw(line, ":", color=f"C{k}", linewidth=1)
            draw([c for c in line if c.fits], "o-", color=f"C{k}", markersize=4, label=label)
        if chosen := best(self.candidates):
            draw([chosen], "k*", markersize=13, label="best")
        axes.axhline(self.seconds_here, color="grey", ls="--", linewidth=1, label="timed here")
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(yscale="log", xlabel=f"{along} (dotted: too large for the chip)", ylabel="seconds")
        axes.set_title(f"{self.board.name}: predicted time", parse_math=False)
        figure.legend(title=", ".join(others), loc="outside right upper", frameon=False)

    def _column(self, candidate: Candidate) -> dict[str, str]:
        usage, footprint = self.board.usage(candidate.design), candidate.design.footprint()
        memory = f"{footprint.on_chip_bits / 1e6:.1f} Mbit ({usage['on-chip memory']:.0%})"
        scarcest = max(usage, key=usage.__getitem__)
        return self.own_rows(candidate) | {
            "speed-up over here": f"{self.seconds_here / candidate.estimate.seconds:.3g}",
            "speed limited by": candidate.estimate.limit,
            "on-chip memory": memory,
            "multipliers": f"{footprint.multipliers:,} ({usage['multipliers']:.0%})",
            "size limited by": scarcest if candidate.fits else f"{scarcest} (too large)",
        }
