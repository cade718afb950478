"""Tests between many pairs of histograms, each a current cell and its reference segment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._kernels.counting.two_sample import (
    EMPTY_BIN_COUNT,
    Histograms,
    compute_omnibus_tests,
    compute_score_tests,
    scan_subsets,
)

type BinSelector = Callable[[np.ndarray], np.ndarray]

MIN_P_VALUE = 1e-300
UNLIMITED_DEGREES = 1e12
"""The degrees of freedom of a variance that is known exactly."""
_MIN_DEPENDENT_COUNT = 10.0  # with dependent rows, sparser bins are merged in the omnibus test
_MAX_INDEPENDENT_EFFECT = 1.2
_DESIGN_EFFECT_ERROR = 0.12  # the relative standard error of an estimated variance inflation


class Sample(NamedTuple):
    """One side of each pair.

    Attributes:
        counts: Rows, or sums of weights, with shape (pairs, bins).
        squares: Sums of squared weights, if weights are relative.
        group_effects: The variance inflation from groups, for each pair.
        bin_effects: That of each bin on its own, if there are groups.
    """

    counts: np.ndarray
    squares: np.ndarray | None
    group_effects: np.ndarray
    bin_effects: np.ndarray | None = None

    def take_rows(self, indices: np.ndarray) -> Sample:
        """Select pairs by index."""
        counts, squares, group_effects, bin_effects = self
        return Sample(
            counts[indices],
            None if squares is None else squares[indices],
            group_effects[indices],
            None if bin_effects is None else bin_effects[indices],
        )

    def subtract_rows(self, part: Sample) -> Sample:
        """Return the sample without the rows of `part`."""
        squares = None if self.squares is None else np.maximum(self.squares - part.squares, 0)
        return self._replace(counts=np.maximum(self.counts - part.counts, 0), squares=squares)

    def to_effective(
        self, select_bins: BinSelector, times: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the effective counts of some bins, and their variances."""
        effects = np.maximum(self.group_effects, times)[:, None]
        counts, variances = select_bins(self.counts), self.squares
        if variances is None and self.bin_effects is None:
            counts = np.divide(counts, effects, order="C")
            return counts, counts
        scales = 1 / effects
        if variances is None:
            variances = self.counts
        else:  # Kish's effective size
            squares = np.maximum(select_bins(variances).sum(axis=1, keepdims=True), 1e-300)
            ratios = counts.sum(axis=1, keepdims=True) / squares
            scales, variances = scales * ratios, variances * ratios
        if self.bin_effects is not None:
            variances = variances * np.maximum(self.bin_effects / effects, 1)
        counts = np.multiply(counts, scales, order="C")
        variances = np.multiply(select_bins(variances), scales, order="C")
        if self.squares is None:
            return counts, variances
        # A bin may be empty only because its rows are few and heavy, like the heaviest elsewhere.
        padding = EMPTY_BIN_COUNT * (counts == 0) * counts.any(axis=1, keepdims=True)
        ratios = (variances / np.maximum(counts, 1e-300)).max(axis=1, keepdims=True, initial=1)
        return counts + padding, variances + padding * ratios


def split_bins(is_first: np.ndarray, is_counted: np.ndarray | bool = True) -> BinSelector:
    """Return a selector of two sums: of the bins `is_first`, and of the other counted bins."""
    masks = np.array([is_first, is_counted & ~is_first], np.float64)
    return lambda counts: np.vecdot(counts, masks.reshape(2, -1, counts.shape[1])).T


def convert_to_p_values(squared_scores: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Return two-sided p-values of squared t-scores, by Wallace's approximation (1959)."""
    return special.erfc(np.sqrt((degrees - 0.5) * np.log1p(squared_scores / degrees) / 2))


def scan_histograms(
    histograms: Histograms, segments: np.ndarray, dispersion: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Return the largest squared z-scores and the numbers of subsets, as (2, kinds, pairs)."""
    results = np.empty((2, dispersion.shape[1], len(segments)))
    scan_subsets(histograms, segments, dispersion, scales, results)
    return results


@dataclass(frozen=True, eq=False)
class Pairs:
    """Histograms to compare. They may belong to several columns, each with its own segments.

    The last bin is that of missing values, and the one before it that of the highest numbers or of
    new labels. A column with few bins is padded with empty ones before these two.

    Attributes:
        reference: The reference of each pair.
        current: The current cell of each pair.
        segments: The index of each pair's segment.
        segment_counts: The reference's counts by segment.
        maximum_bins: By segment, the bin of the reference's maximum, if the first and the highest
            bin of numbers lie outside the reference's range.
        new_label_spread: By segment, how the bin of new labels is distributed over the other
            labels' bins. None for numbers and dates.
        value_times: The autocorrelation time of values, for each pair.
        missing_times: That of whether a value is missing.
        time_degrees: The degrees of freedom of `value_times`.
    """

    reference: Sample
    current: Sample
    segments: np.ndarray
    segment_counts: np.ndarray
    maximum_bins: np.ndarray | None = None
    new_label_spread: np.ndarray | None = None
    value_times: np.ndarray | float = 1.0
    missing_times: np.ndarray | float = 1.0
    time_degrees: np.ndarray | float = np.inf

    @property
    def is_ordered(self) -> bool:
        """Whether the bins are those of numbers or dates."""
        return self.new_label_spread is None

    @cached_property
    def is_present(self) -> np.ndarray:
        """Whether each bin is one of values, as all but the last are."""
        return np.arange(self.segment_counts.shape[1], 0, -1) > 1

    def merge_outer_bins(self, counts: np.ndarray) -> np.ndarray:
        """Add any value bins outside the reference's range to their neighbors.

        The reference has no rows there by construction, so those bins are not split at random.
        """
        if self.maximum_bins is None:
            return counts
        merged = counts[:, 1:-1].copy()
        merged[:, 0] += counts[:, 0]
        merged[np.arange(len(counts)), self.maximum_bins[self.segments] - 1] += counts[:, -1]
        return merged

    def make_histograms(self, select_bins: BinSelector, times: np.ndarray | float) -> Histograms:
        """Return the effective counts of the selected bins, and their variances."""
        reference = self.reference.to_effective(select_bins, times)
        current = self.current.to_effective(select_bins, times)
        return reference[0], current[0], reference[1], current[1]

    @cached_property
    def values(self) -> Histograms:
        """The histograms of the value bins."""

        def select_bins(counts: np.ndarray) -> np.ndarray:
            if self.new_label_spread is None:
                return counts[:, :-1]
            return counts[:, :-2] + counts[:, -2:-1] * self.new_label_spread[self.segments]

        return self.make_histograms(select_bins, self.value_times)

    @cached_property
    def missing(self) -> Histograms:
        """Histograms of two bins: missing and present."""
        return self.make_histograms(split_bins(~self.is_present), self.missing_times)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The reciprocal of 1/n + 1/m, for the effective numbers of values in each pair."""
        n, m = self.values[0].sum(axis=1), self.values[1].sum(axis=1)
        return np.maximum(n * m / np.maximum(n + m, 1e-300), 1e-9)

    @cached_property
    def inflations(self) -> np.ndarray:
        """The largest variance inflation of each pair's values, from groups or autocorrelation."""
        effects = np.maximum(self.reference.group_effects, self.current.group_effects)
        return np.maximum(effects, self.value_times)

    @cached_property
    def omnibus(self) -> tuple[np.ndarray, np.ndarray]:
        """The z-scores of the omnibus test, and its estimates of the noncentrality."""
        histograms: Any = tuple(map(self.merge_outer_bins, self.values))
        is_dependent = self.inflations > _MAX_INDEPENDENT_EFFECT
        is_weighted = self.reference.squares is not None or self.current.squares is not None
        compute_omnibus_tests(
            histograms,
            _MIN_DEPENDENT_COUNT * (is_dependent | is_weighted),
            _DESIGN_EFFECT_ERROR * is_dependent,
            results := np.empty((2, len(self.segments))),
        )
        statistics, shapes = results
        p_values = special.gammaincc(shapes, statistics)
        scores = -special.ndtri(np.clip(p_values, MIN_P_VALUE, 1 - 1e-9))
        overflow = np.sqrt(2 * np.maximum(statistics - shapes, 0))
        scores = np.where(p_values < MIN_P_VALUE, np.maximum(scores, overflow), scores)
        return scores, statistics - shapes

    @cached_property
    def z_scores(self) -> np.ndarray:
        """The omnibus z-scores, then for ordered bins Wilcoxon's and Klotz's (scale), by pair."""
        scores = np.empty((3 if self.is_ordered else 1, len(self.segments)))
        scores[0] = self.omnibus[0]
        if self.is_ordered:
            counts = self.values[0] + self.values[1]
            totals = counts.sum(axis=1, keepdims=True)
            ranks = (counts.cumsum(axis=1) - counts / 2) / np.maximum(totals, 1e-300)
            limits = 0.5 / (totals + 1)
            compute_score_tests(self.values, ranks, scores[1])
            normal_scores = special.ndtri(np.clip(ranks, limits, 1 - limits))
            compute_score_tests(self.values, normal_scores**2, scores[2])
        return scores


def combine_p_values(tests: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Combine (p-values, weights) pairs by their weighted harmonic mean (Wilson, PNAS 116, 2019).

    A p-value may exceed 1, as a Bonferroni product does. The result is calibrated where it is
    small, however the tests depend on each other.
    """
    p_values, weights = np.array(tests).swapaxes(0, 1)
    means = weights.sum(axis=0) / (weights / np.maximum(p_values, MIN_P_VALUE)).sum(axis=0)
    return np.clip(means, MIN_P_VALUE, 1.0)


def find_holm_threshold(p_values: np.ndarray, level: float) -> float:
    """Return the largest p-value that Holm's procedure rejects at the family-wise rate `level`."""
    ordered = np.sort(p_values[p_values <= level])
    limits = level / np.arange(len(p_values), 0, -1)
    rejected_count = int(np.append(ordered <= limits[: len(ordered)], False).argmin())
    return float(limits[min(rejected_count, len(limits) - 1)]) if len(limits) else 0.0
