"""Likelihoods, oblivious trees and residual scores for a model of a table's target.

Scores, gradients and Hessians are float32, with a row for each table row and a column for each
model output.
"""

import math
from typing import Any

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel

type Derivatives = tuple[np.ndarray, np.ndarray]
"""The gradient and the diagonal Hessian of each row's weighted loss."""

_LOGISTIC_SCALE_INFORMATION = (3 + math.pi**2) / 9
MIN_LOG_SCALE, MAX_LOG_SCALE = -9.0, 3.0


@jit_helper
def _approximate_exp(x: Any) -> Any:
    """Return eˣ for x clipped to ±25, to 2e-5 in float32 and to 1e-8 in float64.

    Unlike `math.exp`, this is vectorized.
    """
    cast = type(x)
    t, value = min(max(x, cast(-25)), cast(25)) * cast(1 / 256), cast(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        value = value * t + cast(coefficient)
    for _ in range(8):
        value *= value
    return value


@jit_kernel
def evaluate_logit(
    scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    out: Derivatives,
    probabilities: np.ndarray,
) -> None:
    """Write the probability of each row's binary label, and the derivatives of its log loss.

    Every array is 1-D.
    """
    (gradients, hessians), one = out, np.float32(1)
    for i in range(len(labels)):
        sign = one if labels[i] else -one
        odds = _approximate_exp(-sign * scores[i])
        probability = one / (one + odds)
        probabilities[i] = probability
        gradients[i] = -sign * odds * probability * weights[i]
        hessians[i] = odds * probability * probability * weights[i]


@jit_kernel
def evaluate_softmax(
    scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    out: Derivatives,
    probabilities: np.ndarray,
) -> None:
    """Write the probability of each row's class, and the derivatives of its log loss."""
    gradients, hessians = out
    for i in range(len(labels)):
        row_max, total = scores[i, 0], 0.0
        for k in range(scores.shape[1]):
            row_max = max(row_max, scores[i, k])
        for k in range(scores.shape[1]):
            gradients[i, k] = _approximate_exp(scores[i, k] - row_max)
        for k in range(scores.shape[1]):
            total += gradients[i, k]
        inverse, weight = 1 / total, weights[i]
        probabilities[i] = gradients[i, labels[i]] * inverse
        for k in range(scores.shape[1]):
            probability = gradients[i, k] * inverse
            gradients[i, k] = probability * weight
            hessians[i, k] = probability * (1 - probability) * weight
        gradients[i, labels[i]] -= weight


@jit_kernel
def evaluate_ordinal(
    scores: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    out: Derivatives,
    probabilities: np.ndarray,
) -> None:
    """Write the probability that a logistic variable is in each row's `bounds`, and derivatives.

    Scores and derivatives are flat, with the location and the log scale of each row in turn. The
    Hessian has floors that keep Newton steps finite for outliers.
    """
    (gradients, hessians), (lower, upper) = out, bounds
    for i in range(len(weights)):
        precision = _approximate_exp(-min(max(scores[2 * i + 1], MIN_LOG_SCALE), MAX_LOG_SCALE))
        low, high = (lower[i] - scores[2 * i]) * precision, (upper[i] - scores[2 * i]) * precision
        odds_below, odds_above = _approximate_exp(low), _approximate_exp(-high)
        not_below, not_above = 1 / (1 + odds_below), 1 / (1 + odds_above)
        below, above = odds_below * not_below, odds_above * not_above
        width = min(max(high - low, 1e-7), 25.0)
        width_factor = 1 - _approximate_exp(-width)
        probabilities[i] = not_below * not_above * width_factor
        location_gradient = above - below
        curvature = max(below * not_below + above * not_above, location_gradient**2 / 3)
        scale_gradient = max(high, -25.0) * above - min(low, 25.0) * below
        scale_gradient += width * (1 - width_factor) / width_factor
        information = _LOGISTIC_SCALE_INFORMATION * min(3 * curvature + 0.3, 1.0)
        gradients[2 * i] = location_gradient * precision * weights[i]
        gradients[2 * i + 1] = scale_gradient * weights[i]
        hessians[2 * i] = curvature * precision**2 * weights[i]
        hessians[2 * i + 1] = max(information, -scale_gradient) * weights[i]


@jit_helper
def _fill_histogram(
    leaves: np.ndarray,
    codes: np.ndarray,
    bin_count: int,
    derivatives: Derivatives,
    out: np.ndarray,
) -> None:
    """Add each row's gradients, and then its Hessians, to the cell of its leaf and bin."""
    gradients, hessians = derivatives
    output_count = gradients.shape[1]
    if output_count == 1:
        for i in range(len(codes)):
            cell = np.uint64(2 * (leaves[i] * bin_count + codes[i]))
            out[cell] += gradients[i, 0]
            out[cell + np.uint64(1)] += hessians[i, 0]
        return
    for i in range(len(codes)):
        start = 2 * output_count * (leaves[i] * bin_count + codes[i])
        for k in range(output_count):
            out[np.uint64(start + 2 * k)] += gradients[i, k]
            out[np.uint64(start + 2 * k + 1)] += hessians[i, k]


@jit_helper
def _clear_values(values: np.ndarray, count: int) -> None:
    for i in range(count):
        values[i] = 0.0


@jit_helper
def _fill_split_gains(
    histogram: np.ndarray, shape: tuple[int, int], ridge: np.ndarray, ordered: bool, out: np.ndarray
) -> None:
    """Write the gain of splitting every leaf at each bin: up to it if `ordered`, or it alone."""
    (leaf_count, bin_count), stride = shape, 2 * len(ridge)
    _clear_values(out, bin_count)
    for leaf in range(leaf_count):
        for k in range(len(ridge)):
            start = leaf * bin_count * stride + 2 * k
            gradient_total = hessian_total = gradient = hessian = 0.0
            for b in range(bin_count):
                gradient_total += histogram[start + b * stride]
                hessian_total += histogram[start + b * stride + 1]
            for b in range(bin_count):
                gradient = gradient * ordered + histogram[start + b * stride]
                hessian = hessian * ordered + histogram[start + b * stride + 1]
                out[b] += gradient**2 / (hessian + ridge[k])
                out[b] += (gradient_total - gradient) ** 2 / (hessian_total - hessian + ridge[k])


@jit_kernel
def grow_tree(
    features: tuple[np.ndarray, np.ndarray, np.ndarray],
    derivatives: Derivatives,
    row_ranges: tuple[tuple[int, int], tuple[int, int]],
    ridge: np.ndarray,
    depth: int,
    scratch: tuple[np.ndarray, np.ndarray],
    leaves: np.ndarray,
) -> None:
    """Grow an oblivious tree on the rows in `row_ranges`, and write every row's leaf.

    `features` holds the bin codes, with a row for each feature, the bin counts, and whether each
    feature is ordered. `scratch` holds a histogram and the gains of one feature.
    """
    (codes, bin_counts, is_ordered), (histogram, gains) = features, scratch
    for i in range(len(leaves)):
        leaves[i] = 0
    for level in range(depth):
        best_gain, best_feature, best_bin = -1.0, 0, 0
        for feature in range(len(codes)):
            bin_count = bin_counts[feature]
            _clear_values(histogram, (2 << level) * bin_count * len(ridge))
            for start, stop in row_ranges:
                part = (derivatives[0][start:stop], derivatives[1][start:stop])
                part_codes = codes[feature, start:stop]
                _fill_histogram(leaves[start:stop], part_codes, bin_count, part, histogram)
            _fill_split_gains(histogram, (1 << level, bin_count), ridge, is_ordered[feature], gains)
            for b in range(bin_count):
                if gains[b] > best_gain:
                    best_gain, best_feature, best_bin = gains[b], feature, b
        min_bin, split_codes = 0 if is_ordered[best_feature] else best_bin, codes[best_feature]
        for i in range(len(leaves)):
            leaves[i] = 2 * leaves[i] + ((split_codes[i] >= min_bin) & (split_codes[i] <= best_bin))


@jit_kernel
def add_leaf_values(
    leaves: np.ndarray,
    derivatives: Derivatives,
    held_out: tuple[int, int],
    ridge: np.ndarray,
    learning_rate: float,
    sums: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add to `scores` a Newton step for each leaf, fitted on the rows outside `held_out`.

    `sums` is zeroed, flat scratch with axes (leaf, output, derivative).
    """
    for start, stop in ((0, held_out[0]), (held_out[1], len(leaves))):
        part = (derivatives[0][start:stop], derivatives[1][start:stop])
        _fill_histogram(leaves[start:stop], leaves[start:stop], 0, part, sums)
    for cell in range(len(sums) // 2):
        sums[2 * cell] *= -learning_rate / (sums[2 * cell + 1] + ridge[cell % len(ridge)])
    for k in range(len(ridge)):
        for i in range(len(leaves)):
            scores[i, k] += sums[np.uint64(2 * (leaves[i] * len(ridge) + k))]


@jit_helper
def _sum_chi_squared(
    histogram: np.ndarray, shape: tuple[int, int], ridge: np.ndarray, bin_width: int
) -> tuple[float, float]:
    """Return the score statistic of runs of `bin_width` bins within each leaf, and its mean."""
    (leaf_count, bin_count), stride = shape, 2 * len(ridge)
    statistic = null_mean = 0.0
    for leaf in range(leaf_count):
        for k in range(len(ridge)):
            start = leaf * bin_count * stride + 2 * k
            gradient = hessian = gradient_total = hessian_total = 0.0
            run_stop = bin_width
            for b in range(bin_count):
                gradient += histogram[start + b * stride]
                hessian += histogram[start + b * stride + 1]
                if b + 1 == run_stop or b + 2 >= bin_count:  # missing values stay separate
                    inverse = 1 / (hessian + ridge[k])
                    statistic += gradient**2 * inverse
                    null_mean += hessian * inverse
                    gradient_total += gradient
                    hessian_total += hessian
                    gradient, hessian, run_stop = 0.0, 0.0, run_stop + bin_width
            statistic -= gradient_total**2 / (hessian_total + ridge[k])
            null_mean -= hessian_total / (hessian_total + ridge[k])
    return statistic, null_mean


@jit_kernel
def fill_residual_gains(
    features: tuple[np.ndarray, np.ndarray, np.ndarray],
    leaves: np.ndarray,
    leaf_count: int,
    derivatives: Derivatives,
    ridge: np.ndarray,
    design_effects: np.ndarray,
    histogram: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the log Bayes factor for random effects of each feature's bins within each leaf.

    An ordered feature gets the best of several bin widths. Without evidence the result is a small
    negative number that still ranks the features. The second column of `out` gets the ratio of the
    score statistic to its mean.
    """
    codes, bin_counts, is_ordered = features
    for feature in range(len(codes)):
        bin_count, bin_width = bin_counts[feature], 1
        _clear_values(histogram, 2 * leaf_count * bin_count * len(ridge))
        _fill_histogram(leaves, codes[feature], bin_count, derivatives, histogram)
        out[feature, 0], out[feature, 1] = -1.0, 0.0
        while bin_width == 1 or (is_ordered[feature] and bin_width < bin_count - 1):
            statistic, mean = _sum_chi_squared(histogram, (leaf_count, bin_count), ridge, bin_width)
            if mean > 0.1:
                ratio = statistic / design_effects[feature] / mean
                gain = mean * (ratio - 1 - math.log(ratio)) / 2 if ratio > 1 else ratio - 1
                if gain > out[feature, 0]:
                    out[feature, 0], out[feature, 1] = gain, ratio
            bin_width *= 4 if bin_width == 1 and bin_count > 12 else 2
