"""Channels: the sums that are kept for each bin. The engine carries them without knowing them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

Table = dict[str, np.ndarray]  # each channel's values, by its name


@dataclass(frozen=True)
class Channel:
    """A sum that takes `words` 64-bit words in each cell, as in kernels/pairs/policies/sums.h."""

    name: str
    words: int = 1

    def add(self, total: np.ndarray, part: np.ndarray) -> None:
        total += part

    def values(self, words: np.ndarray) -> np.ndarray:
        return words[0]


class Compensated(Channel):
    """A float64 sum, and what rounding has taken from it."""

    def add(self, total: np.ndarray, part: np.ndarray) -> None:
        total, part = total.view(float), part.view(float)
        added = total[0] + part[0]  # Knuth's two-sum
        taken = added - total[0]
        total[1] += part[1] + (total[0] - (added - taken)) + (part[0] - taken)
        total[0] = added

    def values(self, words: np.ndarray) -> np.ndarray:
        return words.view(float).sum(axis=0)


CHANNELS = {
    "count": Channel("count"),
    "weight": Compensated("weight", 2),  # Σ wᵢwⱼ
    "offset": Compensated("offset", 2),  # Σ (distance − the bin's centre) / its width
}


class Sums:
    """Every channel's words, as [word, row, bin, …], and the pairs in no bin, in one buffer."""

    def __init__(
        self,
        channels: tuple[Channel, ...],
        shape: tuple[int, ...],
        buffer: np.ndarray | None = None,
    ) -> None:
        self.channels, self.shape = channels, shape
        self.buffer = np.zeros(self.size(channels, shape), np.int64) if buffer is None else buffer

    @staticmethod
    def size(channels: tuple[Channel, ...], shape: tuple[int, ...]) -> int:
        return 1 + math.prod(shape) * sum(channel.words for channel in channels)

    @property
    def outside(self) -> np.ndarray:
        return self.buffer[:1]

    @property
    def words(self) -> Mapping[str, np.ndarray]:
        rest, words = self.buffer[1:].reshape(sum(c.words for c in self.channels), *self.shape), {}
        for channel in self.channels:
            words[channel.name], rest = rest[: channel.words], rest[channel.words :]
        return words

    def copy(self) -> "Sums":
        return Sums(self.channels, self.shape, self.buffer.copy())

    def add(self, other: "Sums") -> None:
        self.buffer[0] += other.buffer[0]
        for channel, *words in zip(
            self.channels, self.words.values(), other.words.values(), strict=True
        ):
            channel.add(*words)

    def values(self) -> Table:
        return {channel.name: channel.values(self.words[channel.name]) for channel in self.channels}
