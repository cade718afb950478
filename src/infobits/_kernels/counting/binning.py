"""Quantile bins of ordered values, from their counts."""

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel


@jit_helper
def _find_bin_size(sizes: np.ndarray, total: int, bin_count: int) -> float:
    """Return the size of a bin if each value that is at least as large takes one to itself."""
    bin_size, previous_count = total / bin_count, 0
    while True:
        heavy_count = heavy_total = 0
        for size in sizes:
            if size >= bin_size:
                heavy_count, heavy_total = heavy_count + 1, heavy_total + size
        if heavy_count == previous_count or heavy_count >= bin_count or heavy_total == total:
            return bin_size
        bin_size, previous_count = (total - heavy_total) / (bin_count - heavy_count), heavy_count


@jit_kernel
def fill_quantile_groups(sizes: np.ndarray, max_bins: int, out: np.ndarray) -> int:
    """Write the bin of each value to `out`, and return the number of bins.

    The bins are of about equal size. A value too common for one bin gets a bin to itself, and the
    others share the remaining bins.
    """
    if len(sizes) <= max_bins:
        for i in range(len(sizes)):
            out[i] = i
        return len(sizes)
    total = max_size = 0
    for size in sizes:
        total, max_size = total + size, max(max_size, size)
    if max_size * max_bins < total:
        group, cumulative, boundary = -1, 0, 0
        for i in range(len(sizes)):
            position = (2 * cumulative + sizes[i]) * max_bins
            if position >= boundary:
                group, boundary = group + 1, (position // (2 * total) + 1) * 2 * total
            out[i], cumulative = group, cumulative + sizes[i]
        return group + 1
    for bin_count in range(max_bins if total else 0, 1, -max(max_bins // 32, 1)):
        bin_size = _find_bin_size(sizes, total, bin_count)
        group, filled, previous = -1, 0.0, -1.0
        for i in range(len(sizes)):
            weight = min(float(sizes[i]), bin_size)
            filled += weight
            quantile = (filled - weight / 2) // bin_size
            group += quantile > previous or sizes[i] >= bin_size or sizes[i - 1] >= bin_size
            out[i], previous = group, quantile
        if group < max_bins:
            return group + 1
    cut, min_imbalance, cumulative = 0, 2 * total + 1, 0
    for i in range(len(sizes) - 1):
        cumulative += sizes[i]
        if abs(2 * cumulative - total) < min_imbalance:
            cut, min_imbalance = i, abs(2 * cumulative - total)
    for i in range(len(sizes)):
        out[i] = i > cut and max_bins > 1
    return min(max_bins, 2)


@jit_kernel
def fill_nested_groups(
    sizes: np.ndarray, max_bins: int, factor: int, min_bins: int, out: np.ndarray
) -> int:
    """Write ever coarser quantile bins to the rows of `out`, and return the number of rows used.

    Row 0 is the identity, row 1 has at most `max_bins` bins, and each later row `factor` times
    fewer. The last of `sizes` is that of missing values, which keep a bin of their own. The last
    two rows of `out` are scratch.
    """
    level_sizes, groups = out[-1], out[-2]
    bin_count, level = len(sizes) - 1, 1
    for i in range(len(sizes)):
        out[0, i], level_sizes[i] = i, sizes[i]
    while bin_count > max_bins >= min_bins:
        group_count = fill_quantile_groups(level_sizes[:bin_count], max_bins, groups)
        groups[bin_count] = group_count
        for i in range(len(level_sizes)):
            level_sizes[i] = 0
        for i in range(len(sizes)):
            out[level, i] = groups[out[level - 1, i]]
            level_sizes[out[level, i]] += sizes[i]
        bin_count, level = group_count, level + 1
        max_bins = min(max_bins, group_count) // factor
    return level
