"""Group a column's values into bins. Missing values are always the last bin, on their own."""

import numpy as np

from ..._kernels.counting.binning import fill_nested_groups, fill_quantile_groups


def group_by_quantile(sizes: np.ndarray, bins: int) -> np.ndarray:
    """Assign ordered values with these counts to at most `bins` groups of about equal size.

    A value too common for one bin gets a bin to itself, and the others share the remaining bins.
    """
    groups = np.empty(len(sizes), np.int64)
    fill_quantile_groups(np.array(sizes, np.int64), bins, groups)
    return groups


def group_by_frequency(sizes: np.ndarray, bins: int) -> np.ndarray:
    """Assign the most frequent labels a group each, and the others the last of `bins` groups."""
    ranks = np.empty(len(sizes), np.int64)
    ranks[np.argsort(-sizes, kind="stable")] = np.arange(len(sizes))
    return np.minimum(ranks, bins - 1)


def group_values(sizes: np.ndarray, bins: int, ordered: bool) -> np.ndarray:
    """Assign values to at most `bins` groups, and the last, which is missing, to one more."""
    groups = np.empty(len(sizes), np.int64)
    if ordered:
        groups[-1] = fill_quantile_groups(sizes[:-1], bins, groups)
    else:
        groups[:-1], groups[-1] = group_by_frequency(sizes[:-1], bins), min(len(sizes) - 1, bins)
    return groups


def build_nested_groups(sizes: np.ndarray, max_bins: int, factor: int, min_bins: int) -> np.ndarray:
    """Return ever coarser quantile groupings, one a row, beginning with the identity.

    The second has at most `max_bins` bins, and each later one `factor` times fewer.
    """
    groups = np.empty((max_bins.bit_length() + 3, len(sizes)), np.int64)
    return groups[: fill_nested_groups(sizes, max_bins, factor, min_bins, groups)]


def floor_power_of_two(limit: float, low: int, high: int) -> int:
    """Return the greatest power of two up to `limit`, after clipping that to `low` and `high`."""
    return 1 << (min(max(int(limit), low), high).bit_length() - 1)
