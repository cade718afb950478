"""Compare columns of the current table with the reference, in every cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._estimation.discrete.null_js import compute_null_js_mean
from ..._kernels.counting.two_sample import BIN, EMPTY_BIN_COUNT, TAIL
from ..._measures.divergences import jeffreys_divergence
from .numeric_bins import NumericBins
from .pairing import ColumnPair, TablePair
from .sampled_column import LEVEL_COUNT
from .stacking import group_stackable, stack_columns
from .two_sample_tests import (
    MIN_P_VALUE,
    UNLIMITED_DEGREES,
    Pairs,
    combine_p_values,
    convert_to_p_values,
    scan_histograms,
    split_bins,
)
from .window_variation import WindowVariation, adjust_variations, compute_divergences

# The weight of each test in a column's p-value. They were set by `benchmarks/drift_power.py`.
_NUMERIC_WEIGHTS = {"omnibus": 0.06, "location": 0.52, "scale": 0.08, "tail": 0.14, "bin": 0.05}
_LABEL_WEIGHTS = {"omnibus": 0.9, "bin": 0.05}
_MISSING_WEIGHT, _NEW_LABEL_WEIGHT, _NEW_VALUE_WEIGHT, _SEQUENCE_WEIGHT = 0.08, 0.1, 0.04, 0.5
_NEW_MISSING_RATIO = 10


class Spike(NamedTuple):
    """The sampled value that most exceeds the frequency of any value near it in the reference.

    Attributes:
        value: The value.
        fraction: Its fraction of the current values.
        peak: The largest fraction that one value of its bin has in the reference.
        candidate_count: The number of repeated values that it was chosen among.
    """

    value: float = np.nan
    fraction: float = 0.0
    peak: float = 0.0
    candidate_count: int = 1


def _find_spike(column: ColumnPair, sample_size: float) -> Spike:
    sample, peaks, bins = column.sample, column.reference.peaks, column.reference.bins
    if column.is_sequence or peaks is None or not (sample and len(sample.repeated_values)):
        return Spike()
    assert isinstance(bins, NumericBins)
    values = sample.repeated_values
    indices, (below, up_to) = bins.encode_keys(values), sample.get_rank_bounds(values)
    excess = up_to - below - 2 * peaks[indices] - 4 / sample_size
    if bins.bounded:  # a value outside the reference's range is counted exactly, as a sentinel
        excess[(indices == 0) | (indices == len(bins.edges))] = 0
    if excess[best := int(excess.argmax())] <= 0:
        return Spike()
    return Spike(values[best], up_to[best] - below[best], peaks[indices[best]], len(values))


@dataclass(frozen=True, eq=False)
class StackComparison:
    """The tests and measures of stacked `columns`, for each compared cell of each in turn."""

    tables: TablePair
    columns: Sequence[ColumnPair]
    pairs: Pairs
    variation: WindowVariation

    def _repeat_for_cells(self, values: Any) -> np.ndarray:
        """Expand one value for each column to one for each pair."""
        return np.repeat(values, len(self.tables.compared_cells), axis=0)

    @cached_property
    def _is_sequence(self) -> np.ndarray:
        return self._repeat_for_cells([x.is_sequence for x in self.columns])

    @cached_property
    def _is_discrete(self) -> np.ndarray:
        return self._repeat_for_cells([x.reference.is_discrete for x in self.columns])

    @cached_property
    def _has_closed_labels(self) -> np.ndarray:
        return self._repeat_for_cells([x.reference.has_closed_labels for x in self.columns])

    @cached_property
    def _edges(self) -> np.ndarray:
        """The first two and the last two edges of bounded bins, with shape (4, pairs)."""
        bins: list[Any] = [x.reference.bins for x in self.columns]
        return self._repeat_for_cells([x.edges.take([0, 1, -2, -1]) for x in bins]).T

    @cached_property
    def _size_ratios(self) -> np.ndarray:
        """Each cell's effective size over that of a reference window, or 1 without windows."""
        sizes = self.variation.sizes[self.pairs.segments]
        return np.where(sizes > 0, self.pairs.sizes / np.maximum(sizes, 1e-300), 1.0)

    @cached_property
    def _dispersion_scales(self) -> np.ndarray:
        """A window that covers less time than usual averages out less of the variation."""
        return np.clip(1 / self._size_ratios, 1, 1e3)

    @cached_property
    def _degrees(self) -> np.ndarray:
        return np.minimum(self.variation.degrees[self.pairs.segments], self.pairs.time_degrees)

    def _to_p_values(self, squared_scores: np.ndarray) -> np.ndarray:
        degrees = self._degrees
        # A window larger than the reference's could show variation that theirs were too small to.
        extrapolation = 1 + np.sqrt(2 / degrees) * np.maximum(self._size_ratios - 1, 0)
        return convert_to_p_values(squared_scores / extrapolation, degrees)

    def _test_values(self) -> list[tuple[np.ndarray, float]]:
        pairs, scales = self.pairs, self._dispersion_scales
        squares, counts = scan_histograms(
            pairs.values, pairs.segments, self.variation.values, scales
        )
        variances = self.variation.scores[:, pairs.segments] * pairs.sizes * scales
        # At worst, ordinary variation adds to the omnibus statistic along a single direction.
        variances[0] *= pairs.z_scores[0] ** 2 / np.maximum(pairs.omnibus[1], 1e-9)
        if pairs.is_ordered:  # an ordinary shift moves the scale score by the shift's square
            variances[2] += variances[1] * pairs.z_scores[1] ** 2 / pairs.sizes / 2
        p_values = self._to_p_values(np.concatenate([pairs.z_scores**2 / (1 + variances), squares]))
        subsets = p_values[len(pairs.z_scores) :]
        tests = {
            "omnibus": np.where(pairs.z_scores[0] > 0, p_values[0] / 2, 1 - p_values[0] / 2),
            "bin": subsets[BIN] * np.where(counts[BIN] > 2, counts[BIN], 1),
        }
        if not self.variation.is_homogeneous:  # variation in sparse bins would dominate it
            has_windows = self.variation.sizes[pairs.segments] > 0
            tests["omnibus"] = np.where(has_windows, tests["bin"], tests["omnibus"])
        if not pairs.is_ordered:
            return [(tests[name], weight) for name, weight in _LABEL_WEIGHTS.items()]
        tests["location"], tests["scale"] = p_values[1:3]
        tests["tail"] = subsets[TAIL] * np.maximum(counts[TAIL] / 2, 1)  # adjacent tails overlap
        return [(tests[name], weight) for name, weight in _NUMERIC_WEIGHTS.items()]

    def _test_excess(
        self, reference: np.ndarray, current: np.ndarray, allows_variation: np.ndarray | bool
    ) -> np.ndarray:
        """Test for more rows than the reference's in the first of two bins."""
        is_excess = current[:, 0] * reference[:, 1] > reference[:, 0] * current[:, 1]
        if not is_excess.any():
            return np.ones(len(current))
        variances = self.variation.novel[self.pairs.segments] * allows_variation
        if not self.pairs.is_ordered:  # the rate of new labels varies by itself if they are common
            variances = np.maximum(variances, allows_variation & ~self._has_closed_labels)
        squares = scan_histograms(
            (reference, current, reference, current),
            np.arange(len(current)),
            variances.repeat(2).reshape(-1, 1, 2),
            self._dispersion_scales,
        )[0, 0]
        degrees = np.where(variances > 0, self._degrees, UNLIMITED_DEGREES)
        p_values = convert_to_p_values(squares, degrees) / 2
        # Against an empty bin the mid-p-value is valid, whatever the unseen rate is.
        p_values /= 1 + (reference[:, 0] <= EMPTY_BIN_COUNT)
        return np.where(is_excess & (squares > 0), p_values, 1.0)

    def _split_values(
        self, is_first: np.ndarray, times: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the effective counts in the bins `is_first`, and in the other bins of values."""
        select_bins = split_bins(is_first, self.pairs.is_present)
        reference, current, _, variances = self.pairs.make_histograms(select_bins, times)
        if variances is not current:  # heavily weighted rows are fewer than their count
            current = current * np.minimum(current[:, :1] / np.maximum(variances[:, :1], 1e-300), 1)
        return reference, current

    def _count_values(self, is_autocorrelated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return both tables' effective numbers of values, in the second of two bins."""
        times = np.where(is_autocorrelated, self.pairs.value_times, 1.0)
        select_bins = split_bins(np.zeros_like(self.pairs.is_present), self.pairs.is_present)
        return self.pairs.make_histograms(select_bins, times)[:2]

    @cached_property
    def new_label_p_values(self) -> np.ndarray:
        """For more rows with new labels than the reference's rare labels predict."""
        pairs, column_count = self.pairs, len(self.columns)
        counts = pairs.segment_counts.reshape(column_count, -1, len(pairs.is_present))
        is_new = self._repeat_for_cells(~counts.any(axis=1)) & self._has_closed_labels[:, None]
        is_new[:, -2:] = True, False
        reference, current = self._split_values(is_new, pairs.value_times)
        rare_fractions = self._repeat_for_cells([x.reference.rare_fraction for x in self.columns])
        reference[:, 0] = reference[:, 1] * rare_fractions
        reference[:, 1] -= reference[:, 0]
        return self._test_excess(reference, current, True)

    def _test_outside_range(self) -> np.ndarray:
        is_outside = np.zeros(self.pairs.current.counts.shape, bool)
        is_outside[:, 0], is_outside[:, -2] = True, ~self._is_sequence
        counts = self._split_values(is_outside, self.pairs.value_times)
        # The reference chose these bins, so the mid-p-value does not apply, and each end adds an
        # exponentially distributed amount of unseen probability.
        p_values = np.clip(2 * self._test_excess(*counts, ~self._is_sequence), MIN_P_VALUE, 1)
        return np.where(self._is_sequence, p_values, p_values * (1 - np.log(p_values)))

    @cached_property
    def sentinel_p_values(self) -> np.ndarray:
        """For repeats of each cell's minimum and maximum outside the range, as (2, pairs)."""
        values, repeats = np.concatenate([x.current.extremes for x in self.columns]).T
        repeats[1, self._is_sequence] = 0
        pairs, p_values = self.pairs, np.ones(repeats.shape)
        for side in np.flatnonzero((repeats > 1).any(axis=1)).tolist():
            # A quarter of each value keeps the differences from overflowing.
            value, (low, high) = values[side] / (4 if side else -4), self._edges[[0, -1]] / 4
            is_far = (value < low - (high - low) / 2) | (value > high + (high - low) / 2)
            # Next to a discrete column's range, a repeated value is as ordinary as any other.
            is_ordinary = self._is_discrete & ~(is_far | ((value < 0) & (low >= 0)))
            reference, current = self._count_values(is_ordinary)
            effects = np.maximum(pairs.current.group_effects, pairs.value_times * is_ordinary)
            current[:, 0] = np.minimum(repeats[side] / effects, current[:, 1])
            current[:, 1] -= current[:, 0]
            p_values[side] = np.minimum(2 * self._test_excess(reference, current, is_ordinary), 1)
        return p_values

    @cached_property
    def spikes(self) -> tuple[list[Spike], np.ndarray]:
        """Each pair's spike and its p-value. They are sought only in undivided tables."""
        pairs, layout = self.pairs, self.tables.current
        is_undivided = len(layout.cells) == len(self.tables.reference.layout.cells) == 1
        spikes = [Spike()] * len(pairs.segments)
        if is_undivided and pairs.current.squares is None:
            spikes = [_find_spike(column, layout.sample_size) for column in self.columns]
        if not any(spike.fraction for spike in spikes):
            return spikes, np.ones(len(spikes))
        _, fractions, peaks, candidate_counts = np.array(spikes).T
        # Autocorrelation does not repeat a continuous value.
        reference, current = (x[:, 1:] for x in self._count_values(self._is_discrete))
        sampled = [np.mean(x.levels < LEVEL_COUNT) * layout.sample_size for x in self.columns]
        reference = reference * np.column_stack([peaks, 1 - peaks])
        current = np.minimum(current, np.c_[sampled]) * np.column_stack([fractions, 1 - fractions])
        return spikes, self._test_excess(reference, current, False) * candidate_counts

    def _test_missing(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the p-values of any change in missing values, and those of their appearance."""
        pairs, (reference, current, *_) = self.pairs, self.pairs.missing
        squares = scan_histograms(
            pairs.missing, pairs.segments, self.variation.missing, self._dispersion_scales
        )
        p_values = self._to_p_values(squares[0, 0])
        if (is_unseen := pairs.reference.counts[:, -1] == 0).any():
            p_values = np.where(is_unseen, self._test_excess(reference, current, False), p_values)
        before, after = reference[:, 0] * current.sum(1), current[:, 0] * reference.sum(1)
        return p_values, np.where(after >= _NEW_MISSING_RATIO * before, p_values, 1.0)

    @cached_property
    def p_values(self) -> tuple[np.ndarray, np.ndarray]:
        """For no change; and for no new repeated value, new label or newly missing values."""
        pairs, is_tested = self.pairs, ~self._is_sequence
        ones, new_value_weights = np.ones((2, len(is_tested))) * [[1], [_NEW_VALUE_WEIGHT]]
        tests = [(p_values, weight * is_tested) for p_values, weight in self._test_values()]
        tests.append((ones, _SEQUENCE_WEIGHT * self._is_sequence))
        novel = [ones]
        missing_counts = pairs.reference.counts[:, -1] + pairs.current.counts[:, -1]
        if (has_missing := missing_counts.reshape(len(self.columns), -1).any(axis=1)).any():
            missing, new_missing = self._test_missing()
            tests.append((missing, _MISSING_WEIGHT * self._repeat_for_cells(has_missing)))
            novel.append(new_missing / _MISSING_WEIGHT)
        if pairs.is_ordered:
            tests.append((self.spikes[1], new_value_weights * is_tested))
            novel.append(self.spikes[1] / _NEW_VALUE_WEIGHT)
        else:
            tests.append((new_labels := self.new_label_p_values, _NEW_LABEL_WEIGHT * is_tested))
            is_unexpected = self._has_closed_labels & is_tested
            novel.append(np.where(is_unexpected, new_labels / _NEW_LABEL_WEIGHT, 1))
        if pairs.maximum_bins is not None:
            tests.append((sentinels := self.sentinel_p_values.min(axis=0), new_value_weights))
            tests.append((self._test_outside_range(), new_value_weights))
            novel.append(sentinels / _NEW_VALUE_WEIGHT)
        return combine_p_values(tests), np.min(novel, axis=0)

    @cached_property
    def divergences(self) -> np.ndarray:
        """The observed Jensen-Shannon divergences, in nats."""
        return compute_divergences(self.pairs.reference.counts, self.pairs.current.counts)

    @cached_property
    def effective_counts(self) -> np.ndarray:
        """The effective counts of all bins, with shape (2, pairs, bins)."""
        counts = np.array(self.pairs.make_histograms(lambda x: x, self.pairs.value_times)[:2])
        return counts * (counts > EMPTY_BIN_COUNT)

    @cached_property
    def null_divergences(self) -> np.ndarray:
        """The divergences to expect without a change, in nats."""
        pairs, sizes = self.pairs, self.variation.sizes[self.pairs.segments]
        bin_counts = np.count_nonzero(pairs.segment_counts, axis=1)[pairs.segments]
        noise = (bin_counts - 1) / 8 * (1 / pairs.sizes - 1 / np.maximum(sizes, 1e-9))
        means = np.clip(self.variation.divergences[pairs.segments] + noise, 0, np.log(2))
        if (lacks_windows := sizes == 0).any():
            totals, (n, m) = self.effective_counts.sum(axis=0), self.effective_counts.sum(axis=2)
            totals = np.hstack([pairs.merge_outer_bins(totals[:, :-1]), totals[:, -1:]])
            np.copyto(means, compute_null_js_mean(totals, n, m), where=lacks_windows)
            if pairs.maximum_bins is not None:
                # One row in n + 1 falls beyond each extreme, unless that is a frequent value.
                end_counts = np.count_nonzero(self._edges[1::2] > self._edges[::2], axis=0)
                means += lacks_windows * end_counts * np.log(2) / 2 / (n + 1)
        return means

    @cached_property
    def stability_indices(self) -> np.ndarray:
        """The population stability indices, with half a row added to each bin in use."""
        sides = self.pairs.reference, self.pairs.current
        counts = [
            x.counts if x.squares is None else x.to_effective(lambda y: y, 1)[0] for x in sides
        ]
        before, after = (np.array(counts) + 0.5) * (sides[0].counts + sides[1].counts > 0)
        return np.asarray(jeffreys_divergence(before, after, base="e", normalize=True))


class ColumnComparison(NamedTuple):
    """One `column`, whose cells are the pairs `rows` of `stack`."""

    column: ColumnPair
    stack: StackComparison
    rows: slice

    @property
    def p_values(self) -> np.ndarray:
        """For no change in each cell, before any multiple-testing correction."""
        return self.stack.p_values[0][self.rows]

    @property
    def inflation(self) -> float:
        """The largest variance inflation of any cell, from groups or autocorrelation."""
        return float(self.stack.pairs.inflations[self.rows].max())

    @property
    def excesses(self) -> np.ndarray:
        """The divergences beyond chance, in nats."""
        return self.stack.divergences[self.rows] - self.stack.null_divergences[self.rows]


def compare_columns(tables: TablePair) -> dict[str, ColumnComparison]:
    """Compare each column of `tables`, in their order."""
    groups, cell_count = group_stackable(tables), len(tables.compared_cells)
    stacks = [stack_columns(tables, columns) for columns in groups]
    variations, comparisons = adjust_variations([variation for _, variation in stacks]), {}
    for columns, (pairs, _), variation in zip(groups, stacks, variations, strict=True):
        stack = StackComparison(tables, columns, pairs, variation)
        for index, column in enumerate(columns):
            rows = slice(index * cell_count, (index + 1) * cell_count)
            comparisons[column.reference.column.name] = ColumnComparison(column, stack, rows)
    return {name: comparisons[name] for name in tables.columns}
