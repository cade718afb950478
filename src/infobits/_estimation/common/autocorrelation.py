"""Autocorrelation of rows, as distinct from the trend that sorting gives an independent sample.

In a sorted sample each column is a trend plus independent noise, so a value is predicted no better
by its adjacent rows than by rows a few steps away. In a time series it is. Where no sort key is in
view, the likelihoods of a simple trend and of an autoregression are compared too.
`benchmarks/calibrate_estimate.py` measures the error rates of the thresholds below.
"""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..._core.factorize import Codes
from ..._kernels.batch_means import estimate_inflation
from ..._kernels.sample_statistics import encode_quartiles, score_lagged_distances
from .columns import compute_mid_ranks
lazy from .trends import compute_series_evidence

_MIN_ROWS = 30
_SCREENING_ROWS = 4096
_MAX_ROWS = 1 << 15
_SHORT_LAGS = 12
_MAX_LABELS = 6
_DECISIVE_EVIDENCE = 4.0
_MIN_EVIDENCE = -3.0
"""For two columns, a near tie counts as a time series: that error costs only some power."""

_MIN_TIME = 1.15
"""A smaller autocorrelation time raises a 5% false positive rate to less than 6.8%."""


class Series:
    """One column in row order.

    Args:
        values: Numbers, where NaN counts as the largest, or non-negative integer label codes.
        categorical: Whether `values` are label codes, whose order has no meaning.
        run_lengths: The lengths of the contiguous runs of rows that `values` concatenates. The
            default is one run.
    """

    def __init__(
        self,
        values: np.ndarray,
        categorical: bool = False,
        run_lengths: Sequence[int] | np.ndarray | None = None,
    ) -> None:
        self._all_values, self._run_lengths, self.categorical = values, run_lengths, categorical

    @cached_property
    def run_lengths(self) -> Sequence[int] | np.ndarray:
        if self._run_lengths is not None:
            return self._run_lengths
        row_count = len(self._all_values)
        return [row_count] if row_count <= _MAX_ROWS else [_MAX_ROWS // 4] * 4

    @cached_property
    def values(self) -> np.ndarray:
        """The values, or four runs of them if they are one long run."""
        values, length = self._all_values, self.run_lengths[0]
        if self._run_lengths is not None or len(values) <= _MAX_ROWS:
            return values
        starts = np.linspace(0, len(values) - length, 4).astype(int)
        return np.concatenate([values[start : start + length] for start in starts])

    def has_serial_structure(self) -> bool:
        """Screen for any dependence at short lags, which sorting also causes."""
        return self.serial_score > 1

    @cached_property
    def serial_score(self) -> float:
        """The largest z-score of the differences at short lags, over its critical value."""
        if len(self._all_values) < _MIN_ROWS:
            return 0.0
        start = max(len(self._all_values) - _SCREENING_ROWS, 0) // 2
        values = self._all_values[start : start + _SCREENING_ROWS]
        if self.categorical:
            codes, caps = values.astype(np.uint8) & 15, [1]  # labels that collide are pooled
        else:  # distances between quartiles detect a drifting level, and matches a drifting spread
            values, codes, caps = values.astype(np.float64), np.empty(len(values), np.uint8), [1, 3]
            encode_quartiles(values, np.sort(values[:: len(values) // 64 | 1]), codes)
        # With many rows, any correlation that matters exceeds the stricter critical value.
        lag_count, critical_value = (2, 2.5) if len(codes) < 500 else (_SHORT_LAGS, 3.7)
        scores = [score_lagged_distances(codes, cap, lag_count, np.zeros(16)) for cap in caps]
        return max(scores) / critical_value

    @cached_property
    def ranks(self) -> np.ndarray:
        """Mid-ranks, scaled to (-1/2, 1/2)."""
        _, codes, counts = np.unique(self.values, return_inverse=True, return_counts=True)
        return compute_mid_ranks(counts)[codes]

    @cached_property
    def key_boundaries(self) -> np.ndarray | None:
        """For a sort key, the steps across which its trend may jump; otherwise None.

        A secondary sort key and an exactly periodic design column count as sort keys.
        """
        steps = np.diff(self.ranks)
        changes = steps != 0
        change_count, ascent_count = np.count_nonzero(changes), np.count_nonzero(steps > 0)
        ascending = 2 * ascent_count >= change_count
        reversals = steps < 0 if ascending else steps > 0
        is_contiguous = change_count < len(np.unique(self.ranks))
        if (self.categorical or 3 * change_count < 2 * len(steps)) and is_contiguous:
            return changes
        if 10 * np.count_nonzero(reversals) <= change_count:
            return changes if 3 * change_count < 2 * len(steps) else reversals
        first_run = self.ranks[: self.run_lengths[0]]
        periods = np.flatnonzero(first_run[1 : len(first_run) // 3] == first_run[0])[:16] + 1
        is_periodic = any(np.array_equal(first_run[p:], first_run[:-p]) for p in periods)
        return np.zeros_like(changes) if is_periodic and np.ptp(first_run) else None

    @cached_property
    def features(self) -> list[np.ndarray]:
        """Centered feature sets, one feature a row: label indicators, or rank and spread."""
        if self.categorical:
            labels, counts = np.unique(self.values, return_counts=True)
            if len(labels) > _MAX_LABELS:  # pool labels of every frequency into each indicator
                pools = np.argsort(np.argsort(counts, kind="stable")) % _MAX_LABELS
                sets = [pools[labels.searchsorted(self.values)] == np.c_[:_MAX_LABELS]]
            else:
                sets = [self.values == labels[:, None]]
        else:
            sets = [self.ranks[None], np.abs(self.ranks)[None]]
        return [rows - rows.mean(1, keepdims=True) for rows in sets]

    @cached_property
    def correlations(self) -> np.ndarray:
        """The autocorrelations of each feature set at short lags, from lag 1."""
        sums = np.empty((len(self.features), _SHORT_LAGS + 1))
        for index, lag in np.ndindex(sums.shape):
            rows = self.features[index]
            sums[index, lag] = np.einsum("ij,ij", rows[:, lag:], rows[:, : -lag or None])
        return sums[:, 1:] / np.maximum(sums[:, :1], 1e-12)

    def center_within(self, segments: Codes) -> Series:
        """Return the leading feature, less its mean in each segment."""
        values = max(self.features[0], key=np.var)
        means = segments.count_occurrences(values) / segments.count_occurrences()
        return Series(values - means[segments.values], run_lengths=self.run_lengths)

    def _is_sorted_within(self, segments: np.ndarray) -> bool:
        steps = np.diff(self.ranks)[segments[1:] == segments[:-1]]
        if not self.categorical:
            return bool((steps >= 0).all() or (steps <= 0).all())
        run_count = np.count_nonzero(steps) + segments[-1] + 1
        return bool(run_count == len(np.unique(segments + self.ranks)))

    def _is_locally_predictable(self, segments: np.ndarray, has_key: bool) -> bool:
        """Test whether adjacent rows predict a value better than distant rows of its segment."""
        row_count = len(self.values)
        max_lag = min(max(row_count // (16 if segments[-1] and not has_key else 100), 8), 256)
        if (lag := min(max_lag, row_count // (segments[-1] + 1) // 3)) < 2:
            return False
        centers = np.flatnonzero(segments[2 * lag :] == segments[: -2 * lag]) + lag
        if has_key and not segments[-1]:
            # A continuous key is sparse in its tails, where a trend curves within a few rows.
            centers = centers[np.abs(centers - row_count / 2) < row_count / 3]

        def compute_errors(values: np.ndarray, step: int) -> np.ndarray:
            before, center, after = values[centers - step], values[centers], values[centers + step]
            if self.categorical:
                return (center != before) * 0.5 + (center != after) * 0.5
            return np.abs(center - (before + after) / 2)

        for values in [self.values] if self.categorical else [rows[0] for rows in self.features]:
            near, far = compute_errors(values, 1), compute_errors(values, lag)
            if has_key and np.mean(near**2) < 0.03 * self.features[0].var(1).sum():
                return False  # a function of the sort key, with almost no noise
            signs = np.sign((far - near).round(12))
            decided_count, min_effect = np.count_nonzero(signs), 0.15 if has_key else 0.04
            if signs.sum() > max(2.8 * math.sqrt(decided_count), min_effect * decided_count):
                return True
        return False

    def compute_evidence(self, key_boundaries: np.ndarray | None = None) -> float:
        """Return the log Bayes factor of a time series against sorting, or ±inf from a test."""
        if not self.has_serial_structure() or self.key_boundaries is not None:
            return -math.inf
        if key_boundaries is None:
            return self._evidence_without_key
        segments = self._run_indices + np.append(0, key_boundaries.cumsum())
        is_sorted = self._is_sorted_within(segments)
        is_series = not is_sorted and self._is_locally_predictable(segments, has_key=True)
        return math.inf if is_series else -math.inf

    @property
    def _run_indices(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.run_lengths)), self.run_lengths)

    @cached_property
    def _evidence_without_key(self) -> float:
        segments = self._run_indices
        # A trend's autocorrelation is positive, and never increases with the lag.
        first, second = self.correlations[0, :2]
        rise = (self.correlations[0].max() - first) / 1.6
        if max(-first, -second, rise) > 3.5 / math.sqrt(len(segments)):
            return math.inf
        # No simple trend fits across the gaps between runs, or closely enough for little noise.
        if segments[-1] or first > 0.75:
            if not self._is_locally_predictable(segments, has_key=False):
                return -math.inf
            if segments[-1]:
                return math.inf
        sets = self.features if first < 0.1 else self.features[:1]  # only the spread may drift
        return max(compute_series_evidence(max(rows, key=np.var)) for rows in sets)

    def is_autocorrelated(self, key_boundaries: np.ndarray | None = None) -> bool:
        """Test for autocorrelation beyond a trend, given the boundaries of a known sort key."""
        return self.compute_evidence(key_boundaries) > 0


def estimate_autocorrelation_time(first: Series, second: Series | None = None) -> float:
    """Estimate how many consecutive rows are worth one independent row.

    For one series this is 1 + 2 Σ ρ(k), the variance inflation of its mean. For two it is
    1 + 2 Σ ρ₁(k) ρ₂(k), that of their cross-correlation (Bartlett, 1935). It is exactly 1 for
    rows that are shuffled or only sorted, and if either series is independent.
    """
    columns = [first] if second is None else [first, second]
    if not all(column.has_serial_structure() for column in columns):
        return 1.0
    # The order is one property of the rows, so either column may show it to be that of time.
    keys = (column.key_boundaries for column in columns if column.key_boundaries is not None)
    boundaries = next(keys, None)
    evidence = [column.compute_evidence(boundaries) for column in columns]
    # Few rows tell the two apart less well, so the margin for a near tie is wider.
    is_near_tie = second and sum(evidence) > _MIN_EVIDENCE - 200 / len(first.values)
    if not (max(evidence) > _DECISIVE_EVIDENCE or is_near_tie):
        return 1.0
    if boundaries is not None:  # differences between the key's levels are signal, and not noise
        segments = Codes(np.append(0, boundaries.cumsum()), int(boundaries.sum()) + 1)
        columns = [
            c if c.key_boundaries is not None else c.center_within(segments) for c in columns
        ]
    # The short lags select the feature sets and give a lower limit. Batch means add the rest.
    options = itertools.product(*(zip(c.correlations, c.features, strict=True) for c in columns))
    pairs = max(options, key=lambda pairs: np.prod([pair[0] for pair in pairs], 0).sum())
    correlations, sets = zip(*pairs, strict=True)
    if (short_time := 1 + 2 * np.prod(correlations, 0).sum()) < _MIN_TIME:
        return 1.0
    products = np.prod(list(itertools.product(*sets)), 1)
    products /= products.std(1, keepdims=True) + 1e-12
    times = estimate_inflation(products, np.array([0, products.shape[1]]))[:, 0]
    return float(max(short_time, times.mean()))


def compute_block_length(autocorrelation_time: float, row_count: int) -> int:
    """Return the length of contiguous blocks that are nearly independent of each other.

    Blocks of five autocorrelation times miss about a tenth of the variance. There are at least 8.
    """
    if autocorrelation_time == 1:
        return 1
    return max(min(math.ceil(5 * autocorrelation_time), row_count // 8), 1)
