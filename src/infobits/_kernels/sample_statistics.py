"""Single-pass statistics of a sample: lagged distances, log spacings and log losses."""

import numpy as np

from .._jit.cache import jit_kernel
from .._jit.values import Value, where
from .._jit.vector_math import compute_log_ratio

_LANES = 64
_FACTORS = 12


@jit_kernel
def encode_quartiles(values: np.ndarray, sorted_subsample: np.ndarray, codes: np.ndarray) -> None:
    """Write each value's quartile. A point mass at either end gets a code of its own."""
    quarter = len(sorted_subsample) // 4
    low, median = sorted_subsample[quarter], sorted_subsample[2 * quarter]
    high = sorted_subsample[3 * quarter]
    for i in range(len(values)):
        value = values[i]
        codes[i] = np.uint8(value > low) + np.uint8(value >= median) + np.uint8(value >= high)


@jit_kernel
def score_lagged_distances(codes: np.ndarray, cap: int, lag_count: int, work: np.ndarray) -> float:
    """Return the largest z-score of Σ min(|a − b|, `cap`) over the pairs of `codes` at a lag.

    Each of the first `lag_count` lags is scored, and so is the total over 12 lags. `codes` are
    bytes below 16, and `work` has 16 zeros.
    """
    for code in codes:
        work[code] += 1
    mean = square = conditional_square = 0.0
    for a in range(16):
        conditional_mean = 0.0
        for b in range(16):
            conditional_mean += min(abs(a - b), cap) * work[b] / len(codes)
            square += min(abs(a - b), cap) ** 2 * work[a] * work[b] / len(codes) ** 2
        mean += conditional_mean * work[a] / len(codes)
        conditional_square += conditional_mean**2 * work[a] / len(codes)
    # The added constant allows for the Poisson tail of rare codes.
    deviation = np.sqrt(len(codes) * max(square - 2 * conditional_square + mean**2, 0.0)) + 0.6
    largest = total = 0.0
    for lag in range(1, 13):
        earlier, later, distance = codes[:-lag], codes[lag:], np.int32(0)
        for i in range(len(earlier)):
            offset = np.uint8(max(earlier[i], later[i]) - min(earlier[i], later[i]))
            distance = np.int32(distance + min(offset, np.uint8(cap)))
        excess = distance - len(earlier) * mean * len(codes) / (len(codes) - 1)
        total += excess
        largest = max(largest, abs(excess) * (lag <= lag_count))
    return max(largest, -total / np.sqrt(12)) / deviation


@jit_kernel
def sum_log_spacings(values: np.ndarray, width: int, scale: float, products: np.ndarray) -> float:
    """Sum log((values[i + width] − values[i]) · scale), with one logarithm for 12 factors.

    Each factor must lie within 1e±25, and `products` has 64 entries.
    """
    count, total = len(values) - width, 0.0
    for start in range(0, count, _LANES * _FACTORS):
        for lane in range(_LANES):
            products[lane] = 1.0
        for first in range(start, min(start + _LANES * _FACTORS, count), _LANES):
            lower, upper = values[first : min(first + _LANES, count)], values[first + width :]
            for lane in range(len(lower)):
                products[lane] *= (upper[lane] - lower[lane]) * scale
        for lane in range(_LANES):
            total += np.log(products[lane])
    return total


@jit_kernel
def count_small_spacings(values: np.ndarray, width: int, threshold: float) -> int:
    lower, upper, count = values[:-width], values[width:], 0
    for i in range(len(lower)):
        count += upper[i] - lower[i] <= threshold
    return count


@jit_kernel
def split_rows(
    model: np.ndarray, indices: np.ndarray, min_total: float, max_total: float, out: np.ndarray
) -> bool:
    """Write each row's entry at its index, and the sum of its others, to the two rows of `out`.

    Return whether every entry is non-negative and every total within the limits.
    """
    width, lowest, is_valid = model.shape[1], 0.0, True
    for i in range(len(model)):
        row, index = model[i], np.uint64(indices[i])
        even, odd, row_lowest = (
            row[np.uint64(width - 1)] * (width % 2),
            0.0,
            row[np.uint64(width - 1)],
        )
        for j in range(np.uint64(width // 2)):  # two sums halve the latency of a long row
            first, second = row[j], row[j + np.uint64(width // 2)]
            even, odd, row_lowest = even + first, odd + second, min(row_lowest, min(first, second))
        total, lowest = even + odd, min(lowest, row_lowest)
        is_valid &= (total >= min_total) & (total <= max_total)
        out[0, i], out[1, i] = row[index], total - row[index]
        if out[1, i] < 0.01:  # the subtraction has cancelled
            out[1, i] = 0.0
            for j in range(np.uint64(width)):
                out[1, i] += row[j] * (j != index)
    return is_valid and lowest >= 0


def compute_log_loss(entry: Value, others: Value) -> Value:
    """Compute log(1 + `others` / `entry`) for a total near 1; inf if `entry` is below 1e-300."""
    return where(entry > 1e-300, compute_log_ratio(entry + others, entry, others).value, np.inf)
