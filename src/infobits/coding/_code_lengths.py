"""The codeword lengths of optimal prefix codes."""

import numpy as np

from .._kernels.coding.huffman import compute_leaf_depths


def _run_package_merge(weights: np.ndarray, limit: int) -> np.ndarray:
    """Return optimal depths up to `limit` for ascending weights (Larmore and Hirschberg, 1990)."""
    n = len(weights)
    merged, levels = weights[:0], []
    for _ in range(limit):
        merged = np.concatenate([weights, merged[:-1:2] + merged[1::2]])
        order = np.argsort(merged, kind="stable")
        merged = merged[order]
        levels.append(order < n)
    depths, node_count = np.zeros(n, np.int64), 2 * n - 2
    for is_leaf in reversed(levels):
        leaf_count = int(np.count_nonzero(is_leaf[:node_count]))
        depths[:leaf_count] += 1
        node_count = 2 * (node_count - leaf_count)
    return depths


def compute_code_lengths(weights: np.ndarray, limit: int = 0) -> np.ndarray:
    """Return lengths for positive weights, up to `limit` unless that is 0.

    Of equal weights, the earlier is never the longer.
    """
    n = len(weights)
    if n == 1:
        return np.ones(1, np.uint16)
    weights = weights.astype(np.float64, copy=False)
    order = (-weights).argsort(kind="stable")[::-1]
    ascending = weights[order]
    if ascending[-1] > 2.0**960:  # sums must not overflow
        ascending = np.maximum(ascending * 2.0**-64, 5e-324)
    lengths, depths = np.empty(n, np.uint16), np.empty(2 * n - 1, np.int64)
    compute_leaf_depths(ascending, np.empty(n - 1), depths)
    exceeds_limit = limit and depths[0] > limit
    lengths[order] = _run_package_merge(ascending, limit) if exceeds_limit else depths[:n]
    return lengths
