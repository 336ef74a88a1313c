"""The plot of the timeline that every result has."""

from typing import TYPE_CHECKING

from distpairs.files.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_NAMED_RANKS = 40


def plot_timeline(result: Result, figure: "Figure") -> None:
    """What each rank did, and when. A gap is time spent waiting."""
    from matplotlib.collections import PolyCollection

    bars: dict[str, list[list[tuple[float, float]]]] = {}
    for span in result.timeline:
        low, high = span["rank"] - 0.4, span["rank"] + 0.4
        corners = [(span["start"], low), (span["stop"], low), (span["stop"], high)]
        bars.setdefault(span["activity"], []).append([*corners, (span["start"], high)])
    axes = figure.subplots()
    for k, (activity, shapes) in enumerate(bars.items()):
        axes.add_collection(PolyCollection(shapes, facecolor=f"C{k}", label=activity))
    axes.autoscale_view()
    axes.set(xlabel="seconds", xlim=(0, None), ylim=(len(result.ranks) - 0.5, -0.5), ylabel="rank")
    if len(result.ranks) <= MOST_NAMED_RANKS:
        names = [f"{rank['kind']} {rank['rank']}" for rank in result.ranks]
        axes.set_yticks(range(len(names)), names)
    figure.set_figheight(min(1.8 + 0.25 * len(result.ranks), 10))
    figure.legend(loc="outside upper center", ncols=min(len(bars), 6), frameon=False)
