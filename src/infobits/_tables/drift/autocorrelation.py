"""How much the order of a table's rows inflates the variance of the tests' statistics.

The inflation is measured on the statistics' own scores. It counts if the rows are in time order.
Otherwise the shared detector decides whether it is autocorrelation or only the effect of sorting.
"""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._core.factorize import factorize_integers
from ..._estimation.common.autocorrelation import Series
from ..._kernels.batch_means import estimate_inflation
from ..io.batches import Field
from ..io.dataframes import LABEL
from ..stats.row_runs import RowRuns, find_sort_keys, is_explained_by_sorting, is_sort_key
from .label_bins import LabelBins
from .numeric_bins import NumericBins
from .sampled_column import LEVEL_COUNT
from .two_sample_tests import UNLIMITED_DEGREES

_MAX_DETECTOR_COLUMNS, _MAX_TREND_LABELS = 4, 6
_LABEL_SCORES = np.eye(LEVEL_COUNT + 2)[[0, 1, 2, 3, 4, 5, -3, -2, -1]]
_TREND_BLOCK_LENGTHS, _MIN_TREND_Z_SCORE = (16, 32, 64, 128, 256), 2.3
_MAX_CURRENT_TIME = 200.0
_MAX_CURRENT_EXCESS = 8  # times that of an AR(1) process with the same lag-1 correlation
_MIN_ROWS = 30


class AutocorrelationTimes(NamedTuple):
    """The number of consecutive rows that are worth one independent row.

    Attributes:
        values: For the column's values.
        missing: For whether a value is missing.
        degrees: The degrees of freedom of the estimate of `values`.
    """

    values: float = 1.0
    missing: float = 1.0
    degrees: float = UNLIMITED_DEGREES


INDEPENDENT = AutocorrelationTimes()

type TimesByColumn = Mapping[str, AutocorrelationTimes]
type _Estimates = dict[str, tuple[AutocorrelationTimes, float]]


@dataclass(frozen=True)
class RowOrder:
    """What the order of a table's rows implies. Columns that are absent have times of 1.

    Attributes:
        monotonic_columns: The columns whose values seldom return to an earlier one.
        times_in_time_order: The times if one of those is a sequence, so that the order is time's.
        detected_times: The times otherwise, beyond what sorting explains.
    """

    monotonic_columns: Sequence[str] = ()
    times_in_time_order: TimesByColumn = field(default_factory=dict)
    detected_times: TimesByColumn = field(default_factory=dict)


def select_times(
    order: RowOrder | SampledRowOrder, sequences: Collection[str]
) -> tuple[TimesByColumn, bool]:
    """Return the times that apply, and whether the rows are known to be in time order."""
    is_in_time_order = any(name in sequences for name in order.monotonic_columns)
    return order.times_in_time_order if is_in_time_order else order.detected_times, is_in_time_order


def get_run_keys(runs: RowRuns) -> dict[str, np.ndarray]:
    """Return the float64 bits or label hashes of the rows of `runs`, by column."""
    return dict(zip(runs.names, runs.to_arrays()[0], strict=True))


def _make_scores(bins: NumericBins | LabelBins, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return scores by code, of which the last marks missing values, and each row's code."""
    codes = bins.encode_keys(keys)
    if isinstance(bins, LabelBins):  # one bit of their hashes divides the infrequent labels in two
        is_moved = (codes == LEVEL_COUNT) | ((codes == LEVEL_COUNT - 1) & (keys & 1024 > 0))
        return _LABEL_SCORES, codes.astype(np.uint16) + is_moved
    sizes = np.bincount(codes, minlength=bins.bin_count)[:-1] + 1e-3
    scores, cumulative = np.zeros((3, bins.bin_count)), sizes.cumsum()
    scores[0, :-1] = special.ndtri((cumulative - sizes / 2) / cumulative[-1])
    scores[1] = scores[0] ** 2
    scores[1:, -1] = scores[1, :-1] @ sizes / cumulative[-1], 1
    return scores, codes


def _find_trend_blocks(scores: np.ndarray, run_lengths: Iterable[int]) -> int | None:
    """Return a block length at which the mean of a row of `scores` mostly rises, or mostly falls.

    Rows that are sorted by two keys follow a sawtooth: a trend along the second key, and a jump
    back at each value of the first. An autocorrelated series rises as often as it falls.
    """
    sums, bounds = np.cumulative_sum(scores, axis=1, include_initial=True), [0, *run_lengths]
    z_scores = {}
    for length in _TREND_BLOCK_LENGTHS:
        runs = itertools.pairwise(itertools.accumulate(bounds))
        starts = np.concatenate([np.arange(a, b - 2 * length + 1, length) for a, b in runs])
        steps = sums[:, starts + 2 * length] - 2 * sums[:, starts + length] + sums[:, starts]
        signs = np.sign(steps.round(6))
        z_scores[length] = np.max(abs(signs.sum(axis=1)) / np.sqrt(abs(signs).sum(axis=1) + 1))
    length = max(z_scores, key=z_scores.__getitem__)
    return length if z_scores[length] > _MIN_TREND_Z_SCORE else None


@dataclass(frozen=True, eq=False)
class SampledRowOrder:
    """A `RowOrder` that is estimated from `runs`, when it is first needed.

    Attributes:
        runs: Contiguous runs of the table's rows.
        keys: Their result of `get_run_keys`.
        bins: The bins of each column whose times are needed: for labels, their levels.
        by: The columns within whose segments autocorrelation is measured.
        is_reference: Whether this is the reference. In the current table a fault that begins
            midway resembles slow autocorrelation, so only what adjacent rows show is counted.
    """

    runs: RowRuns
    keys: Mapping[str, np.ndarray]
    bins: Mapping[str, NumericBins | LabelBins]
    by: Sequence[Field]
    is_reference: bool

    @cached_property
    def _strata(self) -> np.ndarray | None:
        if not self.by:
            return None
        hashes = sum(self.keys[x.name] * np.uint64(2 * k + 1) for k, x in enumerate(self.by))
        return factorize_integers(np.asarray(hashes))[0]

    @cached_property
    def _rows(self) -> np.ndarray | slice:
        return slice(None) if self._strata is None else np.argsort(self._strata, kind="stable")

    def _estimate_column(
        self, name: str, boundaries: np.ndarray
    ) -> tuple[AutocorrelationTimes, float]:
        """Return a column's times within blocks of rows, and the strength of the evidence."""
        scores, codes = _make_scores(self.bins[name], self.keys[name][self._rows])
        results = estimate_inflation(scores, boundaries, codes)
        times, degrees, correlations, is_growing, is_clear = results.T
        if times.max() == 1:
            return INDEPENDENT, 0.0
        if self.is_reference:  # each run then stands for a whole stretch of the table
            times = np.where(is_growing, times * self.runs.row_count / len(codes), times)
        else:
            first_order_excesses = 2 * correlations / (1 - correlations)
            limits = np.clip(1 + _MAX_CURRENT_EXCESS * first_order_excesses, 1, _MAX_CURRENT_TIME)
            times = np.minimum(times, limits)
        times = np.minimum(times, max(self.runs.row_count / 4, 1))
        strength = float(((1 + correlations) * is_clear).max())
        time = float(times[index := times[:-1].argmax()])
        time_degrees = float(degrees[index]) if time > 1 else UNLIMITED_DEGREES
        return AutocorrelationTimes(time, float(times[-1]), time_degrees), strength

    def _estimate_columns(self, names: Iterable[str], is_boundary: np.ndarray) -> _Estimates:
        """Return the columns with serial structure within blocks, unless none shows it clearly."""
        boundaries = np.flatnonzero(np.concatenate([[True], is_boundary, [True]]))
        results = {name: self._estimate_column(name, boundaries) for name in names}
        results = {name: x for name, x in results.items() if x[0] != INDEPENDENT}
        return results if any(strength for _, strength in results.values()) else {}

    @cached_property
    def _stratum_boundaries(self) -> np.ndarray:
        if self._strata is None:
            return np.zeros(len(next(iter(self.keys.values()))) - 1, bool)
        return np.diff(self._strata[self._rows]) != 0

    @cached_property
    def _estimates(self) -> _Estimates:
        if self.runs.row_count < _MIN_ROWS:
            return {}
        return self._estimate_columns(self.bins, self._stratum_boundaries)

    def _is_monotonic(self, column: Field) -> bool:
        keys = self.keys[column.name]
        if column.kind == LABEL:
            values = keys[np.append(True, keys[1:] != keys[:-1])]
            return 1 < len(values) <= len(keys) // 2 and len(values) < 1.5 * len(np.unique(values))
        values = keys.view(np.float64)[self._rows]
        is_inside = ~self._stratum_boundaries
        ascents = np.count_nonzero((values[1:] > values[:-1]) & is_inside)
        descents = np.count_nonzero((values[1:] < values[:-1]) & is_inside)
        return 20 * min(int(ascents), int(descents)) < max(int(ascents), int(descents))

    @cached_property
    def monotonic_columns(self) -> list[str]:
        """The columns whose values seldom return to an earlier one."""
        fields = [x for x in self.runs.fields if x.name in self._estimates]
        return [column.name for column in fields if self._is_monotonic(column)]

    @cached_property
    def times_in_time_order(self) -> TimesByColumn:
        """The times if the order of the rows is that of time."""
        estimates, keys = self._estimates, self.monotonic_columns
        is_clear = any(strength for name, (_, strength) in estimates.items() if name not in keys)
        return {name: times for name, (times, _) in estimates.items() if is_clear or name in keys}

    def _is_sawtooth(self, series: Mapping[str, Series], names: Sequence[str]) -> bool:
        """Test whether trends along absent sort keys are all that the columns `names` show."""
        for name in names[:_MAX_DETECTOR_COLUMNS]:
            column = series[name]
            scores = column.ranks[None]
            if column.categorical:
                frequent = np.argsort(-np.bincount(column.values))[:_MAX_TREND_LABELS]
                scores = column.values == frequent[:, None]
            if length := _find_trend_blocks(scores, column.run_lengths):
                is_boundary = np.arange(1, len(column.values)) % length == 0
                return not any(series[x].is_autocorrelated(is_boundary) for x in names)
        return False

    @cached_property
    def detected_times(self) -> TimesByColumn:
        """The times beyond what sorting explains."""
        if not (estimates := self._estimates):
            return {}
        series = self.runs.to_series(self._strata)
        keys = [series[name] for name in find_sort_keys(self.runs.fields, series)]
        names = sorted(estimates, key=lambda name: -estimates[name][1])
        names = [x for x in names if not is_sort_key(series[x])]
        if self._is_sawtooth(series, names):
            return {}
        if not keys:  # the order is one property of the table, which its clearest columns show
            clearest = [name for name in names[:_MAX_DETECTOR_COLUMNS] if estimates[name][1]]
            is_detected = any(series[name].is_autocorrelated() for name in clearest)
            return {name: estimates[name][0] for name in names} if is_detected else {}
        # Within the ties of a key, a trend along any later key is no autocorrelation either.
        is_continuous = any(2 * np.count_nonzero(np.diff(x.ranks)) > len(x.ranks) for x in keys)
        if is_continuous or self._strata is not None:
            names = [name for name in names if not is_explained_by_sorting(series[name], keys)]
        if self._strata is not None:
            return {name: estimates[name][0] for name in names}
        is_boundary = np.logical_or.reduce([np.asarray(key.key_boundaries) for key in keys])
        return {name: x for name, (x, _) in self._estimate_columns(names, is_boundary).items()}
