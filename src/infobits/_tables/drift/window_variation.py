"""The ordinary variation among the reference's own windows, which sets the thresholds of tests.

Each reference window is compared with the rest of its segment. What its statistics vary by, beyond
sampling error, is a random effect that a current window is allowed too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..._kernels.counting.two_sample import BIN, TAIL, Histograms, sum_subset_dispersion
from ..._measures.divergences import js_divergence
from .two_sample_tests import UNLIMITED_DEGREES, Pairs

_PRIOR_DEGREES = 4


@dataclass(frozen=True, eq=False)
class WindowVariation:
    """Variances beyond sampling error, by segment. They are zero without enough windows.

    Attributes:
        values: Of the log odds of each subset of value bins, with shape (segments, kinds, bins).
        missing: Of the log odds of a missing value, with shape (segments, 1, 2).
        novel: Of the log odds of a new label, or of a value outside the reference's range.
        scores: The omnibus test's noncentrality, then the variance of each other z-score, per
            unit of effective size, with shape (scores, segments).
        degrees: The degrees of freedom of these estimates.
        sizes: The mean effective size of a window, or 0 without enough windows.
        divergences: The mean Jensen-Shannon divergence of a window, in nats.
        margins: Twice the standard errors of `values`, which are added if any column varies.
        is_homogeneous: Whether no column of the table varies beyond sampling error.
        p_values: For each column, for the hypothesis that windows differ by sampling error alone.
    """

    values: np.ndarray
    missing: np.ndarray
    novel: np.ndarray
    scores: np.ndarray
    degrees: np.ndarray
    sizes: np.ndarray
    divergences: np.ndarray
    margins: np.ndarray | float = 0.0
    is_homogeneous: bool = True
    p_values: Sequence[float] = ()

    @classmethod
    def make_zero(cls, pairs: Pairs) -> WindowVariation:
        """Return the absence of variation, in the shapes that `pairs` needs."""
        segment_count, bin_count = len(pairs.segment_counts), pairs.values[0].shape[1]
        zeros = np.zeros(segment_count)
        return cls(
            values=np.zeros((segment_count, 1 + pairs.is_ordered, bin_count)),
            missing=np.zeros((segment_count, 1, 2)),
            novel=zeros,
            scores=np.zeros((3 if pairs.is_ordered else 1, segment_count)),
            degrees=zeros + UNLIMITED_DEGREES,
            sizes=zeros,
            divergences=zeros,
        )


def compute_divergences(reference: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Compute the Jensen-Shannon divergence of each pair of rows of counts, in nats."""
    return np.asarray(js_divergence(reference, current, base="e", normalize=True))


def _estimate_subset_variances(
    histograms: Histograms, segments: np.ndarray, outlier_scores: np.ndarray, kind_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each subset's variance beyond sampling error, and its mean sampling variance."""
    segment_count, bin_count = len(outlier_scores), histograms[0].shape[1]
    results = np.zeros((3, segment_count, kind_count, bin_count))
    sum_subset_dispersion(histograms, segments, outlier_scores, results)
    sizes = np.bincount(segments, histograms[1].sum(axis=1), segment_count)
    total, noise = results[:2] / np.maximum(sizes, 1e-300)[:, None, None]
    return np.maximum(total - noise, results[2]), noise


def _extend_to_tails(variances: np.ndarray, counts: np.ndarray) -> None:
    """Give sparse tails, whose variation cannot be seen, at least that of the tails around them."""
    fractions = np.cumsum(counts, axis=1) / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    tails, is_upper = variances[:, TAIL], fractions > 0.5
    upper = np.maximum.accumulate(tails * is_upper, axis=1)
    lower = np.maximum.accumulate((tails * ~is_upper)[:, ::-1], axis=1)[:, ::-1]
    variances[:, TAIL] = np.maximum(lower, upper)
    is_outer = (fractions < 0.03) | (np.roll(fractions, 1, axis=1) > 0.97)
    variances[:, BIN] = np.maximum(variances[:, BIN], variances[:, TAIL] * is_outer)


def _estimate_label_turnover(pairs: Pairs, variances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the largest variance among labels that first appear late in a segment's windows."""
    starts = np.cumsum(counts) - counts
    is_early = (
        np.arange(len(pairs.segments)) - starts[pairs.segments] <= counts[pairs.segments] // 3
    )
    is_established = np.zeros(variances.shape, bool)
    np.logical_or.at(is_established, pairs.segments[is_early], pairs.values[1][is_early] > 0)
    return (variances * ~is_established).max(axis=1, initial=0)


def estimate_window_variation(pairs: Pairs, is_sequence: np.ndarray) -> WindowVariation:
    """Estimate the variation from leave-one-out `pairs`, sorted by segment and then by time.

    `is_sequence` has an element for each column. The windows of a sequence differ by design.
    """
    segments, segment_count = pairs.segments, len(pairs.segment_counts)

    def sum_by_segment(values: np.ndarray) -> np.ndarray:
        return np.bincount(segments, values, segment_count)

    counts = np.bincount(segments, minlength=segment_count)
    divisors, has_windows = np.maximum(counts, 1), counts > 0
    # No reference window may exceed this squared z-score, which normal effects seldom would.
    outlier_scores = 2 * np.log(divisors) + 2
    errors = 2 * np.sqrt(2 / divisors)[:, None, None]
    values, noise = _estimate_subset_variances(
        pairs.values, segments, outlier_scores, 1 + pairs.is_ordered
    )
    missing = np.zeros((segment_count, 1, 2))
    if pairs.segment_counts[:, -1].any():
        missing, missing_noise = _estimate_subset_variances(
            pairs.missing, segments, outlier_scores, 1
        )
        missing += missing_noise * errors * (missing > missing_noise * errors / 2)
    if pairs.is_ordered:
        _extend_to_tails(values, pairs.segment_counts[:, :-1])
        novel = values[:, TAIL].max(axis=1)
    else:
        novel = _estimate_label_turnover(pairs, values[:, BIN], counts)

    squares, total_sizes = pairs.z_scores**2, np.maximum(sum_by_segment(pairs.sizes), 1e-300)
    excesses, floors = squares - 1, squares / outlier_scores[segments] - 1
    excesses[0] = pairs.omnibus[1]
    floors[0] = np.maximum(excesses[0], 0) * (
        1 / outlier_scores[segments] - 1 / np.maximum(squares[0], 1)
    )
    scores = np.array([sum_by_segment(row) / total_sizes for row in excesses]).clip(0)
    for row, segment_scores in zip(floors, scores, strict=True):
        np.maximum.at(segment_scores, segments, row / pairs.sizes)

    # Windows that resemble their neighbors hold fewer independent observations.
    leading = pairs.z_scores[int(pairs.is_ordered)]
    leading = leading - (sum_by_segment(leading) / divisors)[segments]
    products = leading * np.roll(leading, 1) * (np.diff(segments, prepend=-1) == 0)
    square_sums = sum_by_segment(leading**2)
    square_sums -= np.clip(square_sums - counts, 0, counts)  # sampling error dilutes a clear effect
    correlations = np.clip(sum_by_segment(products) / np.maximum(square_sums, 1e-300), 0, 0.999)
    mean_counts = np.maximum(counts * (1 - correlations) / (1 + correlations), counts / 16 + 2)
    inflation = np.maximum((1 + 2 / mean_counts) / (1 + 2 / divisors), 1)
    degrees = counts * (1 - correlations**2) / (1 + correlations**2)
    degrees = np.maximum(degrees, np.maximum(counts / 8, np.minimum(counts, 7))) - 1

    divergences = compute_divergences(pairs.reference.counts, pairs.current.counts)
    by_column = squares.reshape(len(squares), len(is_sequence), -1)[int(pairs.is_ordered) :]
    p_values = special.chdtrc(by_column.shape[2], by_column.sum(axis=2)).min(axis=0)
    return WindowVariation(
        values=values * inflation[:, None, None],
        missing=missing,
        novel=novel,
        scores=scores * inflation,
        degrees=np.where(has_windows, degrees, UNLIMITED_DEGREES),
        sizes=total_sizes / divisors * has_windows,
        divergences=sum_by_segment(divergences) / divisors,
        margins=noise * errors,
        p_values=p_values[~is_sequence].tolist(),
    )


def adjust_variations(variations: Sequence[WindowVariation]) -> list[WindowVariation]:
    """Pool the evidence of all columns on whether windows vary beyond sampling error.

    If none does, the sampling variance, which is known exactly, adds degrees of freedom. If one
    does, the variation of sparse bins may be hidden by their noise, and gets a margin.
    """
    p_values = [p_value for variation in variations for p_value in variation.p_values]
    if any(2 * len(p_values) * p_value < 0.05 for p_value in p_values):
        return [replace(x, values=x.values + x.margins, is_homogeneous=False) for x in variations]
    return [replace(x, degrees=x.degrees + _PRIOR_DEGREES) for x in variations]
