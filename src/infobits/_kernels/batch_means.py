"""The variance inflation of a mean over consecutive rows, by the method of batch means."""

import math

import numpy as np
from numba.extending import register_jitable

from .._jit.cache import jit_helper, jit_kernel

_MAX_LEVEL = 10  # batches have 2, 4, … 2¹⁰ rows
_MIN_BATCHES = 7
_MIN_TIME = 1.15  # a smaller time raises a 5% false positive rate to less than 6.8%
_STRICT_Z, _GROWTH_Z, _LENIENT_Z = 3.8, 2.5, 1.8


# Sums are vectorized only if they may be reassociated.
@register_jitable(fastmath={"reassoc"})  # type: ignore[untyped-decorator]
def _center_values(values: np.ndarray) -> float:
    """Subtract the mean from `values`, and return their sum of squares."""
    mean = square_sum = 0.0
    for row in range(len(values)):
        mean += values[row]
    mean /= len(values)
    for row in range(len(values)):
        values[row] -= mean
        square_sum += values[row] ** 2
    return square_sum


@register_jitable(fastmath={"reassoc"})  # type: ignore[untyped-decorator]
def _add_pairs(values: np.ndarray, sums: np.ndarray) -> float:
    """Write the sums of adjacent pairs of `values`, and return their sum of squares."""
    square_sum = 0.0
    for batch in range(len(sums)):
        sums[batch] = values[2 * batch] + values[2 * batch + 1]
        square_sum += sums[batch] ** 2
    return square_sum


@jit_helper
def _is_significant(ratio: float, degrees: float, critical_z: float) -> bool:
    """Test a ratio of variances against chi-squared, by the Wilson-Hilferty approximation."""
    spread = 2 / (9 * degrees)
    return bool(ratio > (1 - spread + critical_z * math.sqrt(spread)) ** 3)


@jit_helper
def _select_time(ratios: np.ndarray, row_count: int, out: np.ndarray) -> None:
    """Write a row of results, given the variance of each level's batches over that of rows."""
    selected, is_clear, time = 0, False, 1.0
    for level in range(1, len(ratios)):
        degrees = (row_count >> level) - 1
        null_degrees = degrees / (1 - 0.5**level)
        is_clear |= _is_significant(ratios[level], null_degrees, _STRICT_Z)
        if selected:  # continue while batches are short, or a slower component appears
            # The correlation length is the excess of the time over 1, per unit of correlation.
            length = 1 + (ratios[selected] - 1) / max(ratios[1] - 1, row_count**-0.5)
            is_short = selected == level - 1 and (1 << selected) < 3 * length
            if is_short or _is_significant(ratios[level] / ratios[selected], degrees, _GROWTH_Z):
                selected = level
        elif is_clear or (level <= 2 and _is_significant(ratios[level], null_degrees, _LENIENT_Z)):
            selected = level
        if selected == level:  # the bias of a ratio is inversely proportional to the batch length
            time = max(time, ratios[level], 2 * ratios[level] - ratios[level - 1])
    out[0], out[1] = 1, row_count
    if not selected:
        return
    degrees, correlation = (row_count >> selected) - 1, min(ratios[1] - 1, 0.9999)
    first_order = (1 + correlation) / (1 - correlation)
    if first_order > time / 1.5:  # this estimate is the more precise where it applies
        time, degrees = max(time, first_order), max(degrees, int(row_count / first_order))
    if time >= _MIN_TIME:
        out[0], out[1], out[2], out[4] = time, degrees, correlation, is_clear
        out[3] = selected == _MAX_LEVEL and ratios[selected] > 2.5 * ratios[selected - 2]


@jit_kernel
def _estimate_inflation(
    series: np.ndarray,
    codes: np.ndarray | None,
    boundaries: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    row_count = boundaries[-1]
    ratios = scratch[2 * row_count :]
    for index in range(len(series)):
        values, variance, level = scratch[:row_count], 0.0, 0
        for row in range(row_count):
            values[row] = series[index, row if codes is None else codes[row]]
        for block in range(len(boundaries) - 1):
            variance += _center_values(values[boundaries[block] : boundaries[block + 1]])
        ratios[0], variance, start = 1.0, variance / row_count, row_count
        while variance > 1e-12 and level < _MAX_LEVEL and len(values) // 2 >= _MIN_BATCHES:
            sums, level = scratch[start : start + len(values) // 2], level + 1
            ratios[level] = _add_pairs(values, sums) / ((len(sums) - 1) << level) / variance
            values, start = sums, start + len(sums)
        _select_time(ratios[: level + 1], row_count, out[index])


def estimate_inflation(
    series: np.ndarray, boundaries: np.ndarray, codes: np.ndarray | None = None
) -> np.ndarray:
    """Estimate the autocorrelation time of each row of `series`, or of `series[:, codes]`.

    Values should be of order 1. They are centered between consecutive `boundaries`, which run from
    0 to the number of rows.

    Returns:
        For each series: the time, which is 1 without evidence of autocorrelation; its degrees of
        freedom; the lag-1 correlation; 1 if the time still grows at the longest batch; and 1 if
        the evidence would suffice for this series alone.
    """
    scratch, out = np.empty(2 * boundaries[-1] + _MAX_LEVEL + 1), np.zeros((len(series), 5))
    _estimate_inflation(series, codes, boundaries, scratch, out)
    return out
