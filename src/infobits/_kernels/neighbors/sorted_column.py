"""Neighbors within the strata of one sorted column, which needs no tree."""

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel

_BLOCK_ROWS = 64


@jit_kernel
def fill_sorted_distances(values: np.ndarray, ends: np.ndarray, k: int, out: np.ndarray) -> None:
    """Write each point's distance to its k-th neighbor, or to the last in a small stratum.

    A point and its nearest neighbors are one of the runs of k + 1 values that contain it.
    """
    for i in range(len(out)):
        out[i] = np.inf
    for stratum in range(len(ends) - 1):
        start, stop = ends[stratum], ends[stratum + 1]
        width = min(k, stop - start - 1)
        lows, highs = values[start : stop - width], values[start + width : stop]
        for offset in range(width + 1):
            centers, distances = values[start + offset :], out[start + offset :]
            for i in range(len(lows)):
                distances[i] = min(distances[i], max(centers[i] - lows[i], highs[i] - centers[i]))


@jit_helper
def _get_sign_mask(x: float) -> np.int64:
    """Return −1 if `x` is negative, or else 0. A comparison would compile to a branch."""
    return np.float64(x).view(np.int64) >> 63


@jit_helper
def _find_bucket(value: float, origin: float, scale: float, last_bucket: int) -> np.uint64:
    return np.uint64(np.int64(min(max((value - origin) * scale, 0.0), np.float64(last_bucket))))


@jit_helper
def _count_within_radii(
    values: np.ndarray, order: np.ndarray, radii: np.ndarray, counts: np.ndarray, work: np.ndarray
) -> None:
    """Count in one stratum. A search starts from a table of buckets of equal width.

    The binary searches of a block of rows advance together, so none waits for a load.
    """
    lows, highs = work[:_BLOCK_ROWS], work[_BLOCK_ROWS : 2 * _BLOCK_ROWS]
    starts = work[2 * _BLOCK_ROWS :]
    last, reach, one = len(values) - 1, 1, np.uint64(1)
    origin, scale = values[0], max(last / max(values[last] - values[0], 1e-290), 1e-290)
    for bucket in range(last + 2):
        starts[bucket] = 0
    for i in range(last + 1):
        starts[_find_bucket(values[i], origin, scale, last) + one] = i + 1
    for bucket in range(last + 1):
        starts[bucket + 1] = max(starts[bucket + 1], starts[bucket])
    for first in range(0, last + 1, _BLOCK_ROWS):
        centers, limits = values[first : first + _BLOCK_ROWS], radii[first : first + _BLOCK_ROWS]
        reach = max(reach // 2, 1)
        for j in range(len(centers)):
            i, center, limit = first + j, centers[j], limits[j]
            high = max(starts[_find_bucket(center + limit, origin, scale, last)] - 1, i)
            low = min(starts[_find_bucket(center - limit, origin, scale, last) + one], i)
            if max(values[np.uint64(high)] - center, center - values[np.uint64(low)]) >= limit:
                low = high = i  # a rounded sum crossed the edge of a bucket
            lows[j], highs[j] = low, high
            while (high + reach <= last and values[np.uint64(high + reach)] - center < limit) or (
                low >= reach and center - values[np.uint64(low - reach)] < limit
            ):
                reach *= 2
        step = reach >> 1
        while step:
            for j in range(len(centers)):
                above = values[np.uint64(min(highs[j] + step, last))] - centers[j]
                below = centers[j] - values[np.uint64(max(lows[j] - step, 0))]
                highs[j] += step & _get_sign_mask(above - limits[j])
                lows[j] -= step & _get_sign_mask(below - limits[j])
            step >>= 1
        for j in range(len(centers)):
            counts[order[first + j]] = min(highs[j], last) - max(lows[j], 0) + 1


@jit_kernel
def _count_in_strata(
    values: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
    radii: np.ndarray,
    counts: np.ndarray,
    work: np.ndarray,
) -> None:
    for stratum in range(len(ends) - 1):
        rows = slice(ends[stratum], ends[stratum + 1])
        if ends[stratum] < ends[stratum + 1]:
            _count_within_radii(values[rows], order[rows], radii[rows], counts, work)


def count_sorted_neighbors(
    sorted_values: np.ndarray, order: np.ndarray, ends: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """For each row, count the points of its stratum that are closer than its radius.

    `sorted_values` ascends within the strata that `ends` delimits, and `order` lists their rows.
    """
    counts = np.empty(len(order), np.intp)
    work = np.empty(2 * _BLOCK_ROWS + len(order) + 1, np.intp)
    _count_in_strata(sorted_values, order, ends, radii.take(order), counts, work)
    return counts
