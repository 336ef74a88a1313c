"""The plot of `distpairs predict`."""

from matplotlib.figure import Figure

from distpairs.performance.boards import Board
from distpairs.performance.pair_designs import Candidate, best


def plot_sweep(candidates: list[Candidate], board: Board, here: float, figure: Figure) -> None:
    axes = figure.subplots()
    for k, units in enumerate(sorted({each.design.units for each in candidates})):
        line = [each for each in candidates if each.design.units == units]
        fitting = [each for each in line if each.fits]
        axes.plot(*_coordinates(line), ":", color=f"C{k}", linewidth=1)
        axes.plot(*_coordinates(fitting), "o-", color=f"C{k}", markersize=4, label=str(units))
    if chosen := best(candidates):
        axes.plot(*_coordinates([chosen]), "k*", markersize=13, label="best")
    axes.axhline(here, color="grey", linestyle="--", linewidth=1, label="timed here")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(yscale="log", xlabel="unroll (dotted: too large for the chip)", ylabel="seconds")
    axes.set_title(f"{board.name}: predicted time to count", parse_math=False)
    figure.legend(title="units", loc="outside right upper", frameon=False)


def _coordinates(candidates: list[Candidate]) -> tuple[list[int], list[float]]:
    return [c.design.unroll for c in candidates], [c.estimate.seconds for c in candidates]
