"""Test statistics for many pairs of histograms at once.

A `Histograms` tuple holds four arrays of shape (pairs, bins): the effective reference counts,
the effective current counts, and the variance of each. A variance equals its count unless the bin's
rows are weighted more or less heavily than the sample's.
"""

import math

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel

type Histograms = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
type Quadruple = tuple[float, float, float, float]

BIN, TAIL = 0, 1
"""The two kinds of row subset: one bin, and all bins up to and including one."""
EMPTY_BIN_COUNT = 1e-9
"""With relative weights, the effective count of an empty bin, which carries its variance."""


@jit_helper
def _add_bin(
    sums: Quadruple, histograms: Histograms, pair: int, index: int, weight: float
) -> Quadruple:
    return (
        sums[0] + histograms[0][pair, index] * weight,
        sums[1] + histograms[1][pair, index] * weight,
        sums[2] + histograms[2][pair, index] * weight,
        sums[3] + histograms[3][pair, index] * weight,
    )


@jit_helper
def _sum_bins(histograms: Histograms, pair: int) -> Quadruple:
    sums = (0.0, 0.0, 0.0, 0.0)
    for index in range(histograms[0].shape[1]):
        sums = _add_bin(sums, histograms, pair, index, 1.0)
    return sums


@jit_helper
def _scale_subset(
    count: float, variance: float, total: float, total_variance: float
) -> tuple[float, float]:
    """Return the effective counts of a subset and of the sample, at the larger design effect."""
    if variance == count:
        return count, total
    inside = variance / count if count > 0 else 0.0
    outside = (total_variance - variance) / (total - count) if count < total * (1 - 1e-9) else 0.0
    scale = 1 / max(inside, outside, 1.0)
    return count * scale, total * scale


@jit_helper
def _to_effective_table(subset: Quadruple, totals: Quadruple) -> Quadruple:
    """Return (reference count, reference size, current count, current size)."""
    reference = _scale_subset(subset[0], subset[2], totals[0], totals[2])
    current = _scale_subset(subset[1], subset[3], totals[1], totals[3])
    return reference[0], reference[1], current[0], current[1]


@jit_helper
def _compute_deviance(table: Quadruple, lower_bound: float) -> float:
    """Compute the continuity-corrected G statistic of a 2 x 2 table, or 0 below `lower_bound`."""
    reference_count, reference_size, count, size = table
    pooled, total = reference_count + count, reference_size + size
    expected = pooled * size / total
    excess = abs(count - expected) - 0.5
    variance = expected * reference_size * (total - pooled) / total**2
    if excess <= 0 or 2 * excess**2 < lower_bound * variance:  # G is at most twice Pearson's X²
        return 0.0
    excess = math.copysign(excess, count - expected)
    deviance = 0.0
    for mean, change in (
        (expected, excess),
        (pooled - expected, -excess),
        (size - expected, -excess),
        (reference_size - pooled + expected, excess),
    ):
        deviance += 2 * (mean + change) * math.log1p(change / mean)
    return deviance


@jit_helper
def _compute_log_odds_ratio(table: Quadruple) -> float:
    """Compare the current count with its expected value, with half a row added to each."""
    reference_count, reference_size, count, size = table
    expected = size * reference_count / reference_size
    return math.log(
        (count + 0.5) * (size - expected + 0.5) / ((expected + 0.5) * (size - count + 0.5))
    )


@jit_kernel
def scan_subsets(
    histograms: Histograms,
    segments: np.ndarray,
    dispersion: np.ndarray,
    dispersion_scales: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each pair's largest squared z-score and its number of testable subsets.

    `dispersion` has shape (segments, kinds, bins) and holds the ordinary variance of each
    subset's log odds, which `dispersion_scales` multiplies for each pair. `out` has shape
    (2, kinds, pairs). With one kind, tails are skipped.
    """
    for pair in range(len(segments)):
        totals = _sum_bins(histograms, pair)
        for kind in range(dispersion.shape[1]):
            subset, largest, subset_count = (0.0, 0.0, 0.0, 0.0), 0.0, 0
            for index in range(histograms[0].shape[1] if totals[0] * totals[1] else 0):
                start = subset if kind == TAIL else (0.0, 0.0, 0.0, 0.0)
                subset = _add_bin(start, histograms, pair, index, 1.0)
                if histograms[0][pair, index] + histograms[1][pair, index] <= 2 * EMPTY_BIN_COUNT:
                    continue
                table = _to_effective_table(subset, totals)
                pooled = table[0] + table[2]
                if min(pooled, table[1] + table[3] - pooled) <= 1 + 1e-6:
                    continue
                subset_count += 1
                score = _compute_deviance(table, largest)
                variance = dispersion[segments[pair], kind, index] * dispersion_scales[pair]
                if variance > 0 and score > largest:
                    score = 1 / (1 / score + variance / _compute_log_odds_ratio(table) ** 2)
                largest = max(largest, score)
            out[0, kind, pair], out[1, kind, pair] = largest, subset_count


@jit_kernel
def sum_subset_dispersion(
    histograms: Histograms, segments: np.ndarray, outlier_scores: np.ndarray, out: np.ndarray
) -> None:
    """Accumulate the variance of each subset's log odds, and the part that is sampling error.

    `out` has shape (3, segments, kinds, bins). `out[0]` and `out[1]` receive their sums over pairs,
    weighted by current size. `out[2]` receives the smallest excess variance that keeps every
    squared z-score within its segment's entry of `outlier_scores`.
    """
    for pair in range(len(segments)):
        totals, segment = _sum_bins(histograms, pair), segments[pair]
        for kind in range(out.shape[2]):
            subset = (0.0, 0.0, 0.0, 0.0)
            for index in range(histograms[0].shape[1] if totals[0] * totals[1] else 0):
                start = subset if kind == TAIL else (0.0, 0.0, 0.0, 0.0)
                subset = _add_bin(start, histograms, pair, index, 1.0)
                table = _to_effective_table(subset, totals)
                reference_count, reference_size, count, size = table
                fraction = (reference_count + count) / (reference_size + size)
                if not 0 < fraction < 1 - 1e-12:
                    continue
                expected = size * reference_count / reference_size
                log_ratio = _compute_log_odds_ratio(table)
                slope = 1 / (expected + 0.5) + 1 / (size - expected + 0.5)
                if abs(count - expected) > 1e-3:
                    slope = log_ratio / (count - expected)
                noise = slope**2 * fraction * (1 - fraction) * size * (1 + size / reference_size)
                out[0, segment, kind, index] += log_ratio**2 * totals[1]
                out[1, segment, kind, index] += noise * totals[1]
                floor = log_ratio**2 / outlier_scores[segment] - noise
                out[2, segment, kind, index] = max(out[2, segment, kind, index], floor)


@jit_kernel
def compute_score_tests(histograms: Histograms, scores: np.ndarray, out: np.ndarray) -> None:
    """Write the signed z-score of the difference in mean `scores`, corrected for skewness."""
    reference, current = histograms[0], histograms[1]
    for pair in range(len(scores)):
        totals, score = _sum_bins(histograms, pair), scores[pair]
        reference_sum = current_sum = third = 0.0
        for index in range(len(score)):
            reference_sum += reference[pair, index] * score[index]
            current_sum += current[pair, index] * score[index]
        total = totals[0] + totals[1]
        mean = (reference_sum + current_sum) / total
        squares = (0.0, 0.0, 0.0, 0.0)
        for index in range(len(score)):
            deviation = score[index] - mean
            squares = _add_bin(squares, histograms, pair, index, deviation**2)
            third += (reference[pair, index] + current[pair, index]) * deviation**3 / total
        second, out[pair] = (squares[0] + squares[1]) / total, 0.0
        if not (second > 1e-12 and totals[0] * totals[1]):
            continue
        # Weights that are large where the score is extreme reduce the effective sizes.
        reference_step = max(squares[2] / (squares[0] + 1e-300), 1.0) / totals[0]
        current_step = max(squares[3] / (squares[1] + 1e-300), 1.0) / totals[1]
        scale = math.sqrt(reference_step + current_step)
        z = (current_sum / totals[1] - reference_sum / totals[0]) / math.sqrt(second) / scale
        skewness = third / second**1.5 * (current_step - reference_step) / scale
        if skewness * z > 1e-9:  # Wilson-Hilferty, in the direction of the longer tail only
            corrected = 6 / skewness * ((1 + skewness * z / 2) ** (1 / 3) - 1) + skewness / 6
            z = corrected if abs(corrected) < abs(z) else z
        out[pair] = z


@jit_kernel
def compute_omnibus_tests(
    histograms: Histograms, min_counts: np.ndarray, relative_errors: np.ndarray, out: np.ndarray
) -> None:
    """Write a chi-squared-type statistic as a gamma variate, `out[0]`, and its shape, `out[1]`.

    Each bin contributes Pearson's term less the part that is linear in its count (Zelterman, JASA
    82, 1987), so that the first three cumulants are known however sparse the table is. Bins with a
    pooled count below `min_counts` are merged. `relative_errors` are those of the effective sizes.
    """
    reference, current, reference_variances, current_variances = histograms
    bin_count = reference.shape[1]
    for pair in range(len(reference)):
        totals = _sum_bins(histograms, pair)
        total = totals[0] + totals[1]
        fraction = totals[1] / total
        spread, asymmetry = fraction * (1 - fraction), 1 - 2 * fraction
        statistic = variance = third = degrees = rare_pooled = rare_count = 0.0
        for index in range(bin_count + 1 if spread > 0 else 0):
            pooled, count, design_effect = rare_pooled, rare_count, 1.0
            if index < bin_count:
                count = current[pair, index]
                pooled = reference[pair, index] + count
                if pooled < min_counts[pair]:
                    rare_pooled, rare_count = rare_pooled + pooled, rare_count + count
                    continue
                variances = reference_variances[pair, index], current_variances[pair, index]
                design_effect = max(
                    fraction * variances[0] / max(reference[pair, index], 1e-300)
                    + (1 - fraction) * variances[1] / max(count, 1e-300),
                    1.0,
                )
            if pooled <= 1:
                continue
            excess, free = count - pooled * fraction, 1 - pooled / total
            weight = spread / (pooled * spread + 1)  # the 1 damps coincidences in sparse bins
            term = (excess**2 / design_effect - asymmetry * excess) / spread - pooled
            statistic += weight * (term + pooled * (pooled - 1) / total)
            pairs = pooled * (pooled - 1) * free
            variance += 2 * pairs * weight**2
            third += pairs * (8 * (pooled - 2) + 4 * asymmetry**2 / spread) * weight**3
            degrees += weight * pooled * free
        out[0, pair], out[1, pair] = 0.0, 1.0
        if variance > 1e-9:
            scale = max(third / (2 * variance), 1e-3)
            variance += (relative_errors[pair] * degrees) ** 2
            out[1, pair] = variance / scale**2
            out[0, pair] = max(out[1, pair] + statistic / scale, 0.0)
