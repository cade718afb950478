"""Fixed bins for a numeric or date column, chosen from the value counts of a reference."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..._kernels.counting.histograms import find_bins
from ..io.dataframes import DATE
from ..stats.binning import group_by_quantile
from ..stats.value_counts import ValueCounts

_RELATIVE_TOLERANCE = 2.0**-22  # two float32 steps: rounding to float32, then printing it
_DATE_TOLERANCE = 1e-6  # seconds
_TAIL_FRACTIONS = np.array([0.025, 0.01, 0.003, 0.001, 3e-4, 1e-4])
_MIN_TAIL_COUNT, _MIN_FREQUENT_COUNT = 8, 5
_SIDES = np.array([-1, 1])
_MAX_FLOAT = np.finfo(np.float64).max


@dataclass(frozen=True, eq=False)
class NumericBins:
    """A bin below the first edge, a bin from each edge on, and a last one for missing values.

    Attributes:
        edges: The nominal edges, as reports name them.
        thresholds: What values are compared with. A threshold lies just below its edge, or just
            above an edge that ends the bin of a frequent value, so that rounding moves no row.
        bounded: Whether the outer edges are the reference's minimum and maximum.
    """

    edges: np.ndarray
    thresholds: np.ndarray
    bounded: bool = False

    @property
    def bin_count(self) -> int:
        """The number of bins, including that of missing values."""
        return len(self.edges) + 2

    def encode_keys(self, keys: np.ndarray) -> np.ndarray:
        """Return the bin of each number, given its float64 bits."""
        return find_bins(keys.view(np.float64), self.thresholds)

    def is_above_edge(self, index: int) -> bool:
        """Test whether the value of the edge at `index` belongs to the bin below that edge."""
        return bool(self.thresholds[index] > self.edges[index])

    def get_thresholds(self, dtype: pl.DataType) -> np.ndarray:
        """Return the thresholds for a column of `dtype`. Float32 rounds even large integers."""
        if dtype != pl.Float32:
            return self.thresholds
        with np.errstate(over="ignore"):
            rounded = self.edges.astype(np.float32).astype(np.float64)
        offsets = self.thresholds - self.edges
        is_moved = np.isfinite(rounded) & (np.abs(rounded - self.edges) > np.abs(offsets))
        return np.maximum.accumulate(np.where(is_moved, rounded + offsets, self.thresholds))


@dataclass(frozen=True)
class _Tolerance:
    """The largest change of a value that counts as rounding."""

    relative: float
    absolute: float
    limit: float

    @classmethod
    def from_values(cls, values: np.ndarray, kind: str, is_exact: bool) -> _Tolerance:
        """Derive it from sorted distinct `values`. It stays below their usual spacing."""
        if kind == DATE:
            return cls(0.0, _DATE_TOLERANCE, np.inf)
        values = values[np.isfinite(values)] / 4  # the differences cannot overflow
        spacings, limit, scale = values[1:] - values[:-1], 0.25 if is_exact else np.inf, 0.0
        if len(spacings):
            index = 3 * len(spacings) // 4
            spacings.partition(index)
            scale = max(abs(values[len(values) // 4]), abs(values[-1 - len(values) // 4]))
            if values[-1] - values[0] > 1e-14 * scale:  # more than roundings of one constant
                limit = min(limit, spacings[index])
        return cls(_RELATIVE_TOLERANCE, 1e-14 * scale, limit)

    def move_values(self, values: np.ndarray, sign: float | np.ndarray) -> np.ndarray:
        """Move `values` down (−1) or up (+1) by the tolerance, and up by at least one step."""
        with np.errstate(over="ignore", invalid="ignore"):
            size = np.minimum(self.relative * np.abs(values) + self.absolute, self.limit)
            moved = values + sign * size
            return np.where(np.greater(sign, 0), np.nextafter(moved, np.inf), moved)


def _sort_edges(edges: np.ndarray, thresholds: np.ndarray, bounded: bool) -> NumericBins:
    is_finite = np.isfinite(thresholds)
    thresholds, indices = np.unique(thresholds[is_finite], return_index=True)
    return NumericBins(edges[is_finite][indices], thresholds, bounded and bool(is_finite.all()))


def convert_exact_edges(edges: np.ndarray, bounded: bool, kind: str) -> NumericBins:
    """Build bins from `edges` in which the next float64 above a value ends that value's bin."""
    below = np.nextafter(edges, -np.inf)
    is_end = np.isin(below, edges)
    is_end[-1:] |= bounded
    values = np.where(is_end, below, edges)
    is_exact = bool((values == np.rint(values)).all())
    tolerance = _Tolerance.from_values(np.unique(values), kind, is_exact)
    thresholds = tolerance.move_values(values, np.where(is_end, 1, -1))
    return NumericBins(values, np.maximum.accumulate(thresholds), bounded)


def _find_tail_indices(sizes: np.ndarray) -> np.ndarray:
    """Return the indices of the values that start ever smaller tails, at both ends."""
    cumulative = sizes.cumsum()
    counts = _TAIL_FRACTIONS * cumulative[-1]
    counts = np.ceil(counts[counts >= _MIN_TAIL_COUNT]).astype(np.int64)
    lower = cumulative.searchsorted(counts) + 1
    upper = cumulative.searchsorted(cumulative[-1] - counts, side="right")
    return np.concatenate([lower[lower < len(sizes)], upper])


def _build_quantile_bins(
    value_counts: ValueCounts,
    values: np.ndarray,
    tolerance: _Tolerance,
    bin_count: int,
    has_tail_bins: bool,
) -> NumericBins:
    """Build quantile bins. A frequent value has its own, so that new values beside it show."""
    sizes, low, high = value_counts.counts[:-1], value_counts.low, value_counts.high
    groups = group_by_quantile(sizes, bin_count)
    cuts = groups.searchsorted(np.arange(1, groups[-1] + 1))
    if has_tail_bins:
        cuts = np.concatenate([cuts, _find_tail_indices(sizes)])
    min_size = _MIN_FREQUENT_COUNT
    if len(sizes) > bin_count:
        min_size = max(min_size, -(-int(sizes.sum()) // bin_count))
    frequent = np.flatnonzero(sizes >= min_size)
    edges = values[np.concatenate([cuts, frequent, frequent])].clip(-_MAX_FLOAT, _MAX_FLOAT)
    signs = np.repeat([-1, 1], [len(edges) - len(frequent), len(frequent)])
    thresholds = tolerance.move_values(edges, signs)
    if value_counts.shift:
        # Neighboring values share a key, so counts are exact only at the boundaries of keys.
        if len(frequent):
            thresholds[signs > 0] = tolerance.move_values(
                value_counts.get_lower_bounds(1)[frequent], 1
            )
        thresholds = _round_to_keys(thresholds, signs, value_counts.shift)
        unmoved = np.flatnonzero(sizes[cuts] <= 2 * sizes[cuts - 1])
        thresholds[unmoved] = edges[unmoved]
        lower, upper = thresholds[len(cuts) :].reshape(2, -1, 1)
        thresholds[((thresholds > lower) & (thresholds < upper)).any(axis=0)] = np.nan
    if bounded := math.isfinite(low) and math.isfinite(high):
        extremes, is_inner = np.array([low, high]), (thresholds > low) & (thresholds <= high)
        edges = np.concatenate([edges[is_inner], extremes])
        thresholds = np.concatenate([thresholds[is_inner], tolerance.move_values(extremes, _SIDES)])
    return _sort_edges(edges, thresholds, bounded)


def _round_to_keys(values: np.ndarray, signs: np.ndarray, shift: int) -> np.ndarray:
    """Round down (−1) or up (+1) to a float64 whose last `shift` bits are zero."""
    bits, mask = np.abs(values).view(np.uint64), np.uint64((1 << shift) - 1)
    is_outward = (values < 0) == (signs < 0)
    return np.copysign(((bits + mask * is_outward) & ~mask).view(np.float64), values)


def build_numeric_bins(
    value_counts: ValueCounts, dtype: pl.DataType, spec: int | np.ndarray | None, max_bins: int
) -> tuple[NumericBins, np.ndarray, np.ndarray]:
    """Build bins for a reference column of `dtype`, with each one's count and largest value count.

    `spec` is a number of quantile bins, or edges. By default there are up to `max_bins` quantile
    bins, and finer ones in the tails.
    """
    values = value_counts.get_lower_bounds()
    is_exact = value_counts.is_integer and dtype != pl.Float32
    tolerance = _Tolerance.from_values(values, value_counts.column.kind, is_exact)
    if isinstance(spec, np.ndarray):
        bins = _sort_edges(spec, tolerance.move_values(spec, -1), False)
    elif len(values):
        row_count = value_counts.row_count - value_counts.missing_count
        bin_count = spec or min(max(row_count // 20, 4), max_bins)
        bins = _build_quantile_bins(value_counts, values, tolerance, bin_count, spec is None)
    else:
        bins = NumericBins(np.empty(0), np.empty(0))
    values[:1] = value_counts.low  # a key's lower bound may be below the minimum
    starts = np.concatenate([[0], values.searchsorted(bins.thresholds), [len(values)]])
    is_used = np.concatenate([starts[1:] > starts[:-1], [True]])
    counts, modes = (
        x.reduceat(value_counts.counts, starts) * is_used for x in (np.add, np.maximum)
    )
    return bins, counts, modes
