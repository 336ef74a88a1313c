"""Channels: the sums that are kept for each bin. The engine carries them without knowing them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distpairs.base.kernels import call
from distpairs.pairs.points import SHARED

Totals = dict[str, np.ndarray]  # each channel's values, by its name
PRODUCT_BITS = SHARED.constant("PRODUCT_BITS")


class Term(NamedTuple):
    """What each pair adds to a channel, as kernels/pairs/policies/payload.h finds it."""

    power: int  # of wᵢwⱼ, in it
    bits: int  # of the whole number that stands for 1, or for the greatest such power


# In the order of their enum in kernels/pairs/shared.h.
TERMS = {
    "weight": Term(1, PRODUCT_BITS),  # Σ wᵢwⱼ
    "square": Term(2, PRODUCT_BITS),  # Σ (wᵢwⱼ)²
    "offset": Term(0, SHARED.constant("FRACTION_BITS")),  # Σ (distance − centre) / the bin's width
    "weighted_offset": Term(1, PRODUCT_BITS),  # Σ wᵢwⱼ × that
}


@dataclass(frozen=True)
class Channel:
    """In each cell, a whole number of `words` 64-bit words, times 2^exponent."""

    name: str
    words: int = 1
    exponent: int | None = None  # None for a count

    def values(self, words: np.ndarray) -> np.ndarray:
        if self.exponent is None:
            return words[0]
        values = np.empty(words.shape[1:])
        call("words_to_doubles", words, self.words, values.size, self.exponent, values)
        return values

    def store(self, values: np.ndarray, words: np.ndarray) -> None:
        """The reverse of `values`, for sums that were made in another way."""
        if self.exponent is None:
            words[0] = values
        else:
            values = np.ascontiguousarray(values, float).reshape(words.shape[1:])
            call("doubles_to_words", values, self.words, values.size, self.exponent, words)


COUNT = Channel("count")
_NO_TALLIES = np.empty(0, object)


class Sums:
    """The pairs in no bin, and then each channel's words as [word, row, bin, …], in one buffer.

    `tallies` are any further sums that the host makes: Fractions, which add exactly.
    """

    def __init__(
        self,
        channels: tuple[Channel, ...],
        shape: tuple[int, ...],
        buffer: np.ndarray | None = None,
        tallies: np.ndarray = _NO_TALLIES,
    ) -> None:
        self.channels, self.shape, self.tallies = channels, shape, tallies
        self.buffer = np.zeros(self.size(channels, shape), np.int64) if buffer is None else buffer

    @staticmethod
    def size(channels: tuple[Channel, ...], shape: tuple[int, ...]) -> int:
        return 1 + math.prod(shape) * sum(channel.words for channel in channels)

    def __iter__(self) -> Iterator[tuple[Channel, np.ndarray]]:
        start = 1
        for channel in self.channels:
            stop = start + channel.words * math.prod(self.shape)
            yield channel, self.buffer[start:stop].reshape(channel.words, *self.shape)
            start = stop

    @property
    def outside(self) -> np.ndarray:
        return self.buffer[:1]

    @property
    def counts(self) -> np.ndarray:
        return self.buffer[1 : 1 + math.prod(self.shape)].reshape(self.shape)

    def copy(self) -> "Sums":
        return Sums(self.channels, self.shape, self.buffer.copy(), self.tallies.copy())

    def add(self, other: "Sums", block: int | None = None) -> None:
        """With `block`, these have one more axis in front, and `other` goes to that place on it."""
        self.buffer[0] += other.buffer[0]
        if other.tallies.size:
            self.tallies += other.tallies
        for (channel, words), (_, part) in zip(self, other, strict=True):
            total = words if block is None else words[:, block].copy()
            call("add_words", total, part, channel.words, math.prod(other.shape))
            if block is not None:
                words[:, block] = total

    def values(self) -> Totals:
        return {channel.name: channel.values(words) for channel, words in self}
