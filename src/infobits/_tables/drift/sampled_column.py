"""Medians, rank levels and repeated values of a numeric column, from the row sample."""

from functools import cached_property

import numpy as np

from ..._kernels.counting.histograms import find_bins, interpolate_medians

LEVEL_COUNT = 16
"""The number of rank levels. The level with this index stands for a missing value."""

_LEVEL_FRACTIONS = np.arange(1, LEVEL_COUNT) / LEVEL_COUNT


class SampledColumn:
    """A column's sampled `values`, in which NaN is missing, with optional `weights`.

    Attributes:
        sorted_values: The values other than NaN, in increasing order.
        cumulative: The total weight before each of those, and then that of all.
    """

    def __init__(self, values: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.values = values
        if weights is None:
            values = np.sort(values)
            self.sorted_values = values[: values.searchsorted(np.nan)]
            self.cumulative = np.arange(len(self.sorted_values) + 1.0)
        else:
            order = np.argsort(values)
            order = order[(weights[order] > 0) & ~np.isnan(values[order])]
            self.sorted_values = values[order]
            self.cumulative = np.cumulative_sum(weights[order], include_initial=True)

    def get_quantiles(self, fractions: np.ndarray) -> np.ndarray:
        """Return sampled values at the cumulative `fractions`. There must be at least one value."""
        ranks = fractions * self.cumulative[-1]
        return self.sorted_values[self.cumulative[1:-1].searchsorted(ranks, side="right")]

    @cached_property
    def repeated_values(self) -> np.ndarray:
        """The distinct values that occur more than once."""
        repeats = self._repeats
        return repeats[np.concatenate([repeats[:1] == repeats[:1], repeats[1:] != repeats[:-1]])]

    @property
    def distinct_count(self) -> int:
        """The number of distinct values."""
        return len(self.sorted_values) - len(self._repeats)

    @cached_property
    def _repeats(self) -> np.ndarray:
        values = self.sorted_values
        return values[1:][values[1:] == values[:-1]]

    def get_rank_bounds(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the fraction of the weight below each of `values`, and that up to each."""
        below = self.cumulative[self.sorted_values.searchsorted(values)]
        up_to = self.cumulative[self.sorted_values.searchsorted(values, side="right")]
        return below / self.cumulative[-1], up_to / self.cumulative[-1]

    def compute_summaries(
        self, counts: np.ndarray, thresholds: np.ndarray, ranges: np.ndarray
    ) -> np.ndarray:
        """Return the minimum, estimated median and maximum for each row of `counts` and `ranges`.

        The median is exact for an undivided table that the sample holds completely.
        """
        sample = self.sorted_values, self.cumulative, self.sorted_values.searchsorted(thresholds)
        medians = np.empty(len(counts))
        interpolate_medians(np.array(counts, np.float64), ranges, thresholds, sample, medians)
        return np.array([ranges[:, 0], medians, ranges[:, 1]]).T

    def compute_rank_levels(self) -> np.ndarray:
        """Return each row's mid-rank, quantized to `LEVEL_COUNT` levels."""
        if not len(self.sorted_values):
            return np.full(len(self.values), LEVEL_COUNT, np.uint16)
        cuts = self.get_quantiles(_LEVEL_FRACTIONS)
        below, up_to = self.get_rank_bounds(cuts)
        # A value that straddles a cut belongs to the side that its mid-rank is on.
        is_below = below + up_to < 2 * _LEVEL_FRACTIONS
        with np.errstate(over="ignore"):
            return find_bins(self.values, np.where(is_below, np.nextafter(cuts, np.inf), cuts))
