"""The mean Jensen-Shannon divergence between random splits of pooled counts."""

import math

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel

_MIN_DENSE_COUNT = 20  # from this expected count on, the chi-squared approximation is used


@jit_helper
def _compute_sparse_term(count: float, small: float, large: float) -> float:
    """Average one bin's term over the hypergeometric law of its count in the smaller sample."""
    drawn = max(math.ceil(count - large), 0) * 1.0
    weight, weight_sum, term_sum = 1.0, 0.0, 0.0
    while weight > 1e-16 * weight_sum:
        p, q = drawn / small, (count - drawn) / large
        for fraction in (p, q):
            if fraction > 0:
                term_sum += weight * fraction * math.log(2 * fraction / (p + q)) / 2
        weight_sum += weight
        weight *= (count - drawn) * (small - drawn) / ((drawn + 1) * (large - count + drawn + 1))
        drawn += 1
    return term_sum / weight_sum


@jit_kernel
def sum_null_js_terms(
    totals: np.ndarray, first_sizes: np.ndarray, second_sizes: np.ndarray, out: np.ndarray
) -> None:
    """Write the null mean in nats for each row of `totals`, which has shape (pairs, bins)."""
    for pair in range(len(out)):
        small = min(first_sizes[pair], second_sizes[pair])
        large = max(first_sizes[pair], second_sizes[pair])
        size = small + large
        mean = previous_count = term = 0.0
        for total in totals[pair]:
            if not (total > 0 and small > 0):
                continue
            if total * small >= _MIN_DENSE_COUNT * size:
                mean += (size - total) / (size - 1) * (1 / small + 1 / large) / 8
                continue
            count = max(np.rint(total), 1.0)
            if count != previous_count:
                previous_count, term = count, _compute_sparse_term(count, small, large)
            mean += term * min(total, 1.0)
        out[pair] = min(max(mean, 0.0), math.log(2))
