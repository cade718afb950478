"""Percentiles of a stream of values, in bounded memory."""

import math
from collections.abc import Sequence

import numpy as np

MAX_EXACT_COUNT = 500_000
"""Percentiles are exact up to this many values, and within 0.1% beyond."""

_DROPPED_BITS = 14  # of a float32, which leaves 512 bins per octave
_BIN_COUNT = 1 << 32 - _DROPPED_BITS


class Percentiles:
    """The values themselves up to `MAX_EXACT_COUNT`, and beyond that their histogram.

    Updates replace the arrays instead of modifying them, so `copy.copy` takes a snapshot.
    """

    def __init__(self) -> None:
        self._count, self._minimum, self._maximum = 0, math.inf, -math.inf
        self._chunks: tuple[np.ndarray, ...] = ()  # of decreasing size, so that there are few
        self._histogram: np.ndarray | None = None

    def add_values(self, values: np.ndarray) -> None:
        """Add a one-dimensional array."""
        self._minimum = float(values.min(initial=self._minimum))
        self._maximum = float(values.max(initial=self._maximum))
        self._count += values.size
        chunks = [*self._chunks, values.copy()]
        if self._count > MAX_EXACT_COUNT:
            self._add_histogram(_count_bins(np.concatenate(chunks)))
            chunks.clear()
        while len(chunks) > 1 and chunks[-2].size <= 2 * chunks[-1].size:
            chunks[-2:] = [np.concatenate(chunks[-2:])]
        self._chunks = tuple(chunks)

    def _add_histogram(self, histogram: np.ndarray) -> None:
        self._histogram = histogram if self._histogram is None else self._histogram + histogram

    def merge_percentiles(self, other: Percentiles) -> None:
        """Add the values of `other`."""
        self._minimum = min(self._minimum, other._minimum)
        self._maximum = max(self._maximum, other._maximum)
        if other._histogram is not None:
            self._add_histogram(other._histogram)
            self._count += other._count
        self.add_values(np.concatenate([np.empty(0), *other._chunks]))

    def compute_percentiles(self, percents: Sequence[float]) -> dict[float, float]:
        """Return percentiles, interpolated linearly between order statistics as NumPy's are."""
        ranks = np.array(percents) / 100 * (self._count - 1)
        neighbors = np.stack([np.floor(ranks), np.ceil(ranks)]).astype(np.intp)
        if self._histogram is None:
            low, high = np.sort(np.concatenate(self._chunks))[neighbors]
        else:
            bins = np.searchsorted(self._histogram.cumsum(), neighbors, "right")
            centers = _compute_bin_centers(bins)
            centers[neighbors == 0] = self._minimum
            centers[neighbors == self._count - 1] = self._maximum
            low, high = centers.clip(self._minimum, self._maximum)
        with np.errstate(invalid="ignore"):
            interpolated = np.where(
                ranks % 1 * (low != high), low + (high - low) * (ranks % 1), low
            )
        return dict(zip(percents, interpolated.tolist(), strict=True))


def _count_bins(values: np.ndarray) -> np.ndarray:
    """Count by the leading bits of a float32, from the most negative to the most positive."""
    with np.errstate(all="ignore"):
        steps = np.abs(values.astype(np.float32)).view(np.int32) >> _DROPPED_BITS
    return np.bincount(np.where(values < 0, -steps, steps) + _BIN_COUNT // 2, minlength=_BIN_COUNT)


def _compute_bin_centers(bins: np.ndarray) -> np.ndarray:
    steps = (bins - _BIN_COUNT // 2).astype(np.int32)
    edges = (np.abs(steps) << _DROPPED_BITS).view(np.float32)
    centers = edges.view(np.int32) + np.isfinite(edges) * np.int32(1 << _DROPPED_BITS - 1)
    return centers.view(np.float32) * np.sign(steps).astype(np.float64)
