"""The table and the plot of `distpairs scale`."""

from typing import TYPE_CHECKING, Any

from distpairs.cli.report import print_table
from distpairs.tools.scaling import PHASES, Studies

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIMULATED = "simulation"


def columns_of(studies: Studies) -> dict[str, list[Any]]:
    first = next(iter(studies.values()))[0]
    rows = [
        {
            "study": name,
            "ranks": len(run.devices),
            "pairs": run.pairs,
            "seconds": run.seconds,
            "pairs_per_second": run.rate,
            "speedup": run.rate / (first if name == SIMULATED else series[0]).rate,
            "efficiency": run.efficiency,
            "counting_efficiency": run.counting_efficiency,
            **{phase: run.phases.get(phase, 0.0) for phase in PHASES},
        }
        for name, series in studies.items()
        for run in series
    ]
    return {key: [row[key] for row in rows] for key in rows[0]}


def print_columns(columns: dict[str, list[Any]]) -> None:
    headings = {"pairs_per_second": "pairs/s", "counting_efficiency": "counting"}
    formats = {"study": "", "ranks": ",", "pairs": ".2e", "pairs_per_second": ".2e"}
    formats |= {"efficiency": ".1%", "counting_efficiency": ".1%", "speedup": ",.2f"}
    cells = [
        [headings.get(key, key), *(format(value, formats.get(key, ".3f")) for value in values)]
        for key, values in columns.items()
    ]
    print_table(zip(*cells, strict=True), right=range(1, len(cells)))


def plot(studies: Studies, figure: "Figure") -> None:
    rates, shares = figure.subplots(1, 2, sharex=True)
    for k, (name, series) in enumerate(studies.items()):
        ranks = [len(run.devices) for run in series]
        style: dict[str, Any] = {"color": f"C{k}", "marker": "o", "label": name}
        style |= {"linestyle": "--", "markerfacecolor": "white"} if name == SIMULATED else {}
        ideal = [sum(run.rates_alone) / 1e9 for run in series]
        rates.plot(ranks, ideal, "k:_", label=None if k else "the devices alone, summed")
        rates.plot(ranks, [run.rate / 1e9 for run in series], **style)
        shares.plot(ranks, [100 * run.efficiency for run in series], **style)
    rates.set_xscale("log", base=2)
    rates.xaxis.set_major_formatter("{x:,g}")
    rates.set(xlabel="ranks", ylabel="Gpairs/s", yscale="log")
    shares.axhline(100, color="black", linestyle=":")
    shares.set(xlabel="ranks", ylabel="efficiency (%)", ylim=(0, 1.05 * shares.get_ylim()[1]))
    rates.legend(frameon=False)
