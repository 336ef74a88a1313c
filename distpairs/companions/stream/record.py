"""What a run measures of itself, in memory that does not grow with it."""

from collections import Counter
from typing import Any

import numpy as np

from distpairs.companions.stream.stages import Stage


class Latency:
    """A histogram from 1 µs to 1,000 s, in bins 1% wide."""

    EDGES = np.geomspace(1e-6, 1e3, 2083)

    def __init__(self) -> None:
        self.counts = np.zeros(len(self.EDGES) - 1, np.int64)

    def add(self, nanoseconds: np.ndarray) -> None:
        np.add.at(self.counts, np.searchsorted(self.EDGES[1:-1], nanoseconds / 1e9), 1)

    def quantile(self, share: float) -> float:
        """The upper edge of its bin, in seconds."""
        below = np.cumsum(self.counts)
        return float(self.EDGES[np.searchsorted(below, share * below[-1]) + 1])


class Record:
    def __init__(self, labels: list[str]) -> None:
        self.latency = Latency()
        self.frames_by_rank: Counter[int] = Counter()
        self._labels = labels
        self._seconds = dict.fromkeys(labels, 0.0)  # summed over lanes
        self._frames: Counter[str] = Counter()
        self._bytes: Counter[str] = Counter()
        self._main = {"frames": 0, "bytes": 0, "flow_seconds": 0.0}
        self._lost = 0

    def add_seconds(self, seconds: dict[str, float]) -> None:
        for label in self._labels:
            self._seconds[label] += seconds.get(label, 0)

    def add_stage(self, stage: Stage, frames: int, seconds: float) -> None:
        for step in stage.steps:
            taken = [each for each in step.inputs if each.role != "constant"] or [step]
            self._frames[step.label] += frames
            self._bytes[step.label] += frames * sum(each.layout.nbytes for each in taken)
        self._lost += sum(feed.lost for feed in stage.feeds.values())
        if not stage.is_epilogue:  # darks and flats come first, and the main stream last
            nbytes = frames * sum(step.layout.nbytes for step in stage.feeds)
            self._main = {"frames": frames, "bytes": nbytes, "flow_seconds": seconds}

    def attributes(self) -> dict[str, Any]:
        attributes = self._main | {"lost_frames": self._lost}
        if self.latency.counts.any():
            attributes["latency_median"] = self.latency.quantile(0.5)
            attributes["latency_p99"] = self.latency.quantile(0.99)
        return attributes

    def datasets(self) -> dict[str, np.ndarray]:
        columns: dict[str, Any] = {
            "frames": self._frames,
            "bytes": self._bytes,
            "seconds": self._seconds,
        }
        datasets = {"tasks/name": np.array(self._labels)} | {
            f"tasks/{name}": np.array([column[label] for label in self._labels])
            for name, column in columns.items()
        }
        datasets["frames_by_rank"] = np.array(
            [self.frames_by_rank[rank] for rank in range(max(self.frames_by_rank, default=0) + 1)]
        )
        if len(used := np.flatnonzero(self.latency.counts)):
            datasets["latency/edges"] = self.latency.EDGES[used[0] : used[-1] + 2]
            datasets["latency/counts"] = self.latency.counts[used[0] : used[-1] + 1]
        return datasets
